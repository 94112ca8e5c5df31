// SPDX-License-Identifier: GPL-2.0
/* Trampolines for spinlock_irq.rs. */

#include <linux/spinlock.h>

#define RSK(signature, ...) signature; signature { __VA_ARGS__; }

RSK(void rsk_spin_lock_irqsave(spinlock_t *lock, unsigned long *flags),
    spin_lock_irqsave(lock, *flags))
RSK(bool rsk_spin_trylock_irqsave(spinlock_t *lock, unsigned long *flags),
    return spin_trylock_irqsave(lock, *flags))
RSK(void rsk_spin_unlock_irqrestore(spinlock_t *lock, unsigned long flags),
    spin_unlock_irqrestore(lock, flags))
