/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Trampolines for the inline functions and macros that the stand-in calls.
 * standin_NAME() is NAME() unless a comment says more.
 */
#include <linux/delay.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/rbtree.h>
#include <linux/refcount.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/uio.h>
#include <linux/wait.h>

/* Each line is a declaration for bindgen, and a definition in helpers.c. */
#ifndef STANDIN
#define STANDIN(signature, ...) signature;

/* Macros that bindgen cannot evaluate. */
const gfp_t STANDIN_GFP_KERNEL = GFP_KERNEL;
const gfp_t STANDIN_GFP_KERNEL_ACCOUNT = GFP_KERNEL_ACCOUNT;
const gfp_t STANDIN_GFP_ATOMIC = GFP_ATOMIC;
const gfp_t STANDIN_GFP_NOWAIT = GFP_NOWAIT | __GFP_NOWARN;
const gfp_t STANDIN_GFP_NOWARN = __GFP_NOWARN;
const size_t STANDIN_PAGE_SHIFT = PAGE_SHIFT;
const size_t STANDIN_KMALLOC_MINALIGN = ARCH_KMALLOC_MINALIGN;
#endif

/* Memory */
STANDIN(void *standin_kmalloc(size_t size, gfp_t gfp), return kmalloc(size, gfp))
STANDIN(void *standin_kvmalloc(size_t size, gfp_t gfp), return kvmalloc(size, gfp))
STANDIN(unsigned long standin_copy_from_user(void *to, const void __user *from, size_t len),
	return copy_from_user(to, from, len))
STANDIN(unsigned long standin_copy_to_user(void __user *to, const void *from, size_t len),
	return copy_to_user(to, from, len))
STANDIN(size_t standin_iov_iter_count(const struct iov_iter *iter), return iov_iter_count(iter))

/* Reference counts and RCU */
STANDIN(void standin_refcount_inc(refcount_t *count), refcount_inc(count))
STANDIN(bool standin_refcount_dec_and_test(refcount_t *count), return refcount_dec_and_test(count))
STANDIN(void standin_rcu_read_lock(void), rcu_read_lock())
STANDIN(void standin_rcu_read_unlock(void), rcu_read_unlock())

/* Locks. The initialisers take the lockdep class, which the C macros would make themselves. */
STANDIN(void standin_mutex_init(struct mutex *lock, const char *name, struct lock_class_key *key),
	__mutex_init(lock, name, key))
STANDIN(void standin_mutex_lock(struct mutex *lock), mutex_lock(lock))
STANDIN(bool standin_mutex_trylock(struct mutex *lock), return mutex_trylock(lock))
STANDIN(void standin_mutex_unlock(struct mutex *lock), mutex_unlock(lock))
STANDIN(void standin_spin_lock_init(spinlock_t *lock, const char *name, struct lock_class_key *key),
	spin_lock_init(lock);
	lockdep_set_class_and_name(lock, key, name))
STANDIN(void standin_spin_lock(spinlock_t *lock), spin_lock(lock))
STANDIN(void standin_spin_unlock(spinlock_t *lock), spin_unlock(lock))
STANDIN(void standin_spin_lock_irqsave(spinlock_t *lock, unsigned long *flags),
	spin_lock_irqsave(lock, *flags))
STANDIN(void standin_spin_unlock_irqrestore(spinlock_t *lock, unsigned long flags),
	spin_unlock_irqrestore(lock, flags))

/* Sleeping */
STANDIN(void standin_init_waitqueue_head(struct wait_queue_head *queue, const char *name,
					 struct lock_class_key *key),
	__init_waitqueue_head(queue, name, key))
/* Initialises the entry, and queues it for an interruptible sleep. */
STANDIN(void standin_prepare_to_wait(struct wait_queue_head *queue, struct wait_queue_entry *entry),
	init_wait(entry);
	prepare_to_wait(queue, entry, TASK_INTERRUPTIBLE))
STANDIN(void standin_wake_up_all(struct wait_queue_head *queue), wake_up_all(queue))
STANDIN(bool standin_signal_pending(void), return signal_pending(current))
STANDIN(void standin_fsleep(unsigned long micros), fsleep(micros))
STANDIN(unsigned long standin_msecs_to_jiffies(unsigned int millis),
	return msecs_to_jiffies(millis))

/* Trees */
STANDIN(struct rb_node *standin_rb_first(const struct rb_root *root), return rb_first(root))
STANDIN(struct rb_node *standin_rb_next(const struct rb_node *node), return rb_next(node))
/* rb_link_node(), and then rb_insert_color(). */
STANDIN(void standin_rb_insert(struct rb_root *root, struct rb_node *node, struct rb_node *parent,
			       struct rb_node **link),
	rb_link_node(node, parent, link);
	rb_insert_color(node, root))

/* Messages */
STANDIN(void standin_printk(char level, const char *text, int len),
	printk(KERN_SOH "%c" KBUILD_MODNAME ": %.*s", level, len, text))
STANDIN(int standin_errname(char *text, size_t size, int error),
	return scnprintf(text, size, "%pe", ERR_PTR(error)))
/* objtool wants to know each function that never returns, so this is not BUG(). */
STANDIN(void standin_bug_on(bool condition), BUG_ON(condition))

#ifdef STANDIN_KUNIT
#include <kunit/test.h>
#include <kunit/test-bug.h>

/* Fails the test that is running, and ends its thread. */
STANDIN(void standin_kunit_fail(const char *text, int len),
	KUNIT_FAIL_AND_ABORT(kunit_get_current_test(), "%.*s", len, text))
#endif
