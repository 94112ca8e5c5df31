// SPDX-License-Identifier: GPL-2.0

//! Reference counts.

use kernel::prelude::*;
use kernel::sync::Arc;
use knet::tests::{spawn, Counter, Witness};

trait Number: Send + Sync {
    fn number(&self) -> u64;
}

#[repr(align(256))]
struct Aligned {
    number: u64,
    _witness: Witness,
}

impl Number for Aligned {
    fn number(&self) -> u64 {
        self.number
    }
}

fn aligned(drops: &Arc<Counter>) -> Result<Arc<Aligned>> {
    let _witness = Witness(drops.clone());
    let value = Aligned {
        number: 7,
        _witness,
    };
    Ok(Arc::new(value, GFP_KERNEL)?)
}

#[kunit_tests(kernel_arc)]
mod suite {
    use super::*;

    #[test]
    fn a_last_reference_can_be_shared_again() -> Result {
        let drops = Counter::shared()?;
        let first = Arc::from(Arc::into_unique_or_drop(aligned(&drops)?).ok_or(EBUSY)?);
        let second: Arc<Aligned> = Arc::clone(&first);
        drop(first);
        assert_eq!((second.number, drops.get()), (7, 0));
        drop(second);
        assert_eq!(drops.get(), 1);
        Ok(())
    }

    #[test]
    fn a_value_is_dropped_once_with_its_last_reference() -> Result {
        let drops = Counter::shared()?;
        let first = aligned(&drops)?;
        let second = first.clone();
        assert!(Arc::ptr_eq(&first, &second) && !Arc::ptr_eq(&first, &aligned(&drops)?));
        assert!(Arc::into_unique_or_drop(first).is_none());
        assert_eq!((second.number, drops.get()), (7, 1));
        let last = Arc::into_unique_or_drop(second);
        assert_eq!((last.is_some(), drops.get()), (true, 1));
        drop(last);
        assert_eq!(drops.get(), 2);
        Ok(())
    }

    #[test]
    fn a_raw_pointer_keeps_its_reference_and_its_alignment() -> Result {
        let drops = Counter::shared()?;
        let value = aligned(&drops)?;
        let address = Arc::as_ptr(&value);
        let raw = value.into_raw();
        assert!(raw == address && raw.is_aligned() && drops.get() == 0);
        // SAFETY: It is from `into_raw`, and is taken back once.
        assert_eq!(unsafe { Arc::from_raw(raw) }.number, 7);
        assert_eq!(drops.get(), 1);
        Ok(())
    }

    #[test]
    fn a_trait_object_shares_the_count_and_drops_the_whole_value() -> Result {
        let drops = Counter::shared()?;
        let value = aligned(&drops)?;
        let object: Arc<dyn Number> = value.clone();
        drop(value);
        assert_eq!((object.number(), drops.get()), (7, 0));
        drop(object);
        assert_eq!(drops.get(), 1);
        Ok(())
    }

    #[test]
    fn threads_that_clone_and_drop_at_once_lose_no_count() -> Result {
        let (drops, ended) = (Counter::shared()?, Counter::shared()?);
        let value = aligned(&drops)?;
        let mut threads = KVec::new();
        for _ in 0..4 {
            let (theirs, ended) = (value.clone(), ended.clone());
            let churn = move || {
                (0..20_000).for_each(|_| drop(core::hint::black_box(theirs.clone())));
                drop(theirs);
                ended.bump();
            };
            threads.push(spawn(churn)?, GFP_KERNEL)?;
        }
        ended.reaches(4)?;
        assert_eq!(drops.get(), 0);
        drop(value);
        assert_eq!(drops.get(), 1);
        Ok(())
    }
}
