// SPDX-License-Identifier: GPL-2.0

//! An ordered map, on the kernel's red-black trees.
//!
//! C header: [`include/linux/rbtree.h`](srctree/include/linux/rbtree.h)

use crate::alloc::{Flags, KBox};
use crate::bindings::{self, rb_node};
use crate::error::Result;
use core::cmp::Ordering;
use core::marker::PhantomData;
use core::ptr::{null_mut, NonNull};

/// The links come first, so a pointer to them is one to the node.
#[repr(C)]
struct Node<K, V> {
    links: rb_node,
    key: K,
    value: V,
}

/// An entry that has its memory, so that inserting it cannot fail.
pub struct RBTreeNode<K, V>(KBox<Node<K, V>>);

impl<K, V> RBTreeNode<K, V> {
    /// Allocates the entry.
    pub fn new(key: K, value: V, flags: Flags) -> Result<Self> {
        let links = rb_node::default();
        Ok(Self(KBox::new(Node { links, key, value }, flags)?))
    }
}

/// A map. It may be moved, since no node points to the root.
///
/// # Invariants
///
/// Each node of the tree is a [`Node`] from [`KBox::into_raw`], which the tree owns.
pub struct RBTree<K, V> {
    root: bindings::rb_root,
    _nodes: PhantomData<KBox<Node<K, V>>>,
}

// SAFETY: It owns its keys and values, and the links point only to its own nodes.
unsafe impl<K: Send, V: Send> Send for RBTree<K, V> {}
// SAFETY: A shared tree gives only shared keys and values.
unsafe impl<K: Sync, V: Sync> Sync for RBTree<K, V> {}

/// An entry of a tree.
pub struct Cursor<'a, K, V>(&'a Node<K, V>);

impl<K, V> Cursor<'_, K, V> {
    /// Its key and its value.
    pub fn current(&self) -> (&K, &V) {
        (&self.0.key, &self.0.value)
    }
}

impl<K, V> RBTree<K, V> {
    /// An empty map.
    #[expect(clippy::new_without_default, reason = "only what is used is here")]
    pub fn new() -> Self {
        Self {
            root: bindings::rb_root::default(),
            _nodes: PhantomData,
        }
    }

    /// The values, in the order of their keys.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        // SAFETY: The tree is borrowed, so each of these is null or a node that stays in it.
        unsafe {
            let first = self.node(bindings::standin_rb_first(&self.root));
            let next = |node: &&Node<K, V>| self.node(bindings::standin_rb_next(&node.links));
            core::iter::successors(first, next).map(|node| &node.value)
        }
    }

    /// # Safety
    ///
    /// `links` is null, or is of a node of this tree.
    unsafe fn node(&self, links: *mut rb_node) -> Option<&Node<K, V>> {
        // SAFETY: The tree owns the node, and cannot change while it is borrowed.
        unsafe { links.cast::<Node<K, V>>().as_ref() }
    }

    /// # Safety
    ///
    /// `links` is of a node of this tree.
    unsafe fn take(&mut self, links: NonNull<rb_node>) -> KBox<Node<K, V>> {
        // SAFETY: The node is in the tree. Once it is not, its box is ours again.
        unsafe {
            bindings::rb_erase(links.as_ptr(), &raw mut self.root);
            KBox::from_raw(links.as_ptr().cast())
        }
    }
}

impl<K: Ord, V> RBTree<K, V> {
    /// Adds the entry. If its key was there, the old entry is returned.
    pub fn insert(&mut self, RBTreeNode(node): RBTreeNode<K, V>) -> Option<RBTreeNode<K, V>> {
        let old = self.find(&node.key);
        // SAFETY: `find` gives a node of this tree.
        let old = old.map(|links| RBTreeNode(unsafe { self.take(links) }));
        let root = &raw mut self.root;
        // SAFETY: The walk follows the links of the tree's own nodes to an empty one, where
        // the new node goes. INVARIANT: That node is from `into_raw`.
        unsafe {
            let (mut parent, mut link) = (null_mut(), &raw mut (*root).rb_node);
            while !(*link).is_null() {
                parent = *link;
                link = match node.key < (*parent.cast::<Node<K, V>>()).key {
                    true => &raw mut (*parent).rb_left,
                    false => &raw mut (*parent).rb_right,
                };
            }
            bindings::standin_rb_insert(root, KBox::into_raw(node).cast(), parent, link);
        }
        old
    }

    /// The value for `key`.
    pub fn get(&self, key: &K) -> Option<&V> {
        // SAFETY: `find` gives a node of this tree.
        unsafe { self.node(self.find(key)?.as_ptr()) }.map(|node| &node.value)
    }

    /// The same, to change.
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        // SAFETY: `find` gives a node of this tree, which is borrowed exclusively.
        Some(unsafe { &mut (*self.find(key)?.cast::<Node<K, V>>().as_ptr()).value })
    }

    /// Takes the value for `key`.
    pub fn remove(&mut self, key: &K) -> Option<V> {
        let links = self.find(key)?;
        // SAFETY: `find` gives a node of this tree.
        Some(KBox::into_inner(unsafe { self.take(links) }).value)
    }

    /// The first entry whose key is `key` or greater.
    pub fn cursor_lower_bound(&self, key: &K) -> Option<Cursor<'_, K, V>> {
        // SAFETY: `lower_bound` gives a node of this tree.
        unsafe { self.node(self.lower_bound(key)?.0.as_ptr()) }.map(Cursor)
    }

    fn find(&self, key: &K) -> Option<NonNull<rb_node>> {
        let (links, equal) = self.lower_bound(key)?;
        equal.then_some(links)
    }

    /// The first node whose key is `key` or greater, and whether it is `key`.
    fn lower_bound(&self, key: &K) -> Option<(NonNull<rb_node>, bool)> {
        let (mut links, mut greater) = (self.root.rb_node, None);
        // SAFETY: The root, and each child of a node, is null or a node of this tree.
        while let Some(node) = unsafe { self.node(links) } {
            links = match node.key.cmp(key) {
                Ordering::Equal => return Some((NonNull::new(links)?, true)),
                Ordering::Less => node.links.rb_right,
                Ordering::Greater => {
                    greater = Some((NonNull::new(links)?, false));
                    node.links.rb_left
                }
            };
        }
        greater
    }
}

impl<K, V> Drop for RBTree<K, V> {
    fn drop(&mut self) {
        while let Some(links) = NonNull::new(self.root.rb_node) {
            // SAFETY: The root is a node of this tree.
            drop(unsafe { self.take(links) });
        }
    }
}
