/* SPDX-License-Identifier: GPL-2.0 */
/* Included by helpers.h alone. */

/* Work */
RSK_NET(struct workqueue_struct *rsk_alloc_workqueue(const char *name, unsigned int flags, int max),
	return alloc_workqueue("%s", flags, max, name))
RSK_NET(void rsk_init_work(struct work_struct *work, work_func_t fn), INIT_WORK(work, fn))
RSK_NET(bool rsk_queue_work(struct workqueue_struct *wq, struct work_struct *work),
	return queue_work(wq, work))
RSK_NET(void rsk_timer_setup(struct timer_list *timer, void (*fn)(struct timer_list *)),
	timer_setup(timer, fn, 0))
RSK_NET(void rsk_timer_shutdown_sync(struct timer_list *timer), timer_shutdown_sync(timer))
RSK_NET(void rsk_atomic_dec_and_wake_up(int *count),
	if (atomic_dec_and_test((atomic_t *)count))
		wake_up_var(count))
RSK_NET(void rsk_wait_for_zero(int *count), wait_var_event(count, !atomic_read((atomic_t *)count)))
RSK_NET(void rsk_wait_for_zero_timeout(int *count, long timeout),
	wait_var_event_timeout(count, !atomic_read((atomic_t *)count), timeout))
RSK_NET(void rsk_init_waitqueue_head(struct wait_queue_head *wq), init_waitqueue_head(wq))
/* The caller has had a full barrier since it changed the condition. */
RSK_NET(void rsk_wake_up(struct wait_queue_head *wq),
	/* That barrier pairs with the one in prepare_to_wait(). */
	if (waitqueue_active(wq))
		wake_up(wq))
/* Initialises the entry, and queues it for an interruptible sleep. */
RSK_NET(void rsk_prepare_to_wait(struct wait_queue_head *wq, struct wait_queue_entry *entry),
	init_wait(entry);
	prepare_to_wait(wq, entry, TASK_INTERRUPTIBLE))
RSK_NET(bool rsk_signal_pending(void), return signal_pending(current))
RSK_NET(int rsk_wait_for_change_killable(struct wait_queue_head *wq, u32 *word, u32 from),
	return wait_event_killable(*wq, READ_ONCE(*word) != from))
/* The result holds a reference. */
RSK_NET(struct task_struct *rsk_kthread_run(int (*fn)(void *), void *data, const char *name),
	struct task_struct *task = kthread_create(fn, data, "%s", name);

	if (!IS_ERR(task))
		wake_up_process(get_task_struct(task));
	return task)
RSK_NET(void rsk_kthread_stop_put(struct task_struct *task),
	rsk_interrupt_and_stop(task);
	put_task_struct(task))
RSK_NET(u64 rsk_ktime_get_ns(void), return ktime_get_ns())
RSK_NET(bool rsk_net_ratelimit(void), return net_ratelimit())

/* The current task */
RSK_NET(unsigned int rsk_memalloc_noio_save(void), return memalloc_noio_save())
RSK_NET(void rsk_memalloc_noio_restore(unsigned int flags), memalloc_noio_restore(flags))
RSK_NET(struct mem_cgroup *rsk_get_current_memcg(void), return get_mem_cgroup_from_mm(current->mm))
RSK_NET(void rsk_mem_cgroup_put(struct mem_cgroup *memcg), mem_cgroup_put(memcg))
RSK_NET(struct mem_cgroup *rsk_set_active_memcg(struct mem_cgroup *memcg),
	return set_active_memcg(memcg))
RSK_NET(unsigned long rsk_totalram_pages(void), return totalram_pages())
RSK_NET(bool rsk_capable_noaudit(int cap), return ns_capable_noaudit(&init_user_ns, cap))
RSK_NET(bool rsk_current_exiting(void), return current->flags & PF_EXITING)
RSK_NET(void rsk_current_comm(char (*comm)[TASK_COMM_LEN]), get_task_comm(*comm, current))
RSK_NET(void rsk_signal_current(int signal), send_sig(signal, current, 0))
RSK_NET(struct pid *rsk_get_current_tgid(void), return get_pid(task_tgid(current)))
RSK_NET(void rsk_put_pid(struct pid *pid), put_pid(pid))
RSK_NET(pid_t rsk_pid_vnr(struct pid *pid), return pid_vnr(pid))
RSK_NET(uid_t rsk_uid_in_current_ns(uid_t uid),
	return from_kuid_munged(current_user_ns(), KUIDT_INIT(uid)))
RSK_NET(uid_t rsk_current_uid(void), return __kuid_val(current_uid()))
RSK_NET(bool rsk_uid_has_mapping(uid_t uid), return kuid_has_mapping(current_user_ns(), KUIDT_INIT(uid)))
RSK_NET(gid_t rsk_make_kgid(gid_t gid), return __kgid_val(make_kgid(current_user_ns(), gid)))
RSK_NET(gid_t rsk_gid_in_current_ns(gid_t gid),
	return from_kgid_munged(current_user_ns(), KGIDT_INIT(gid)))
RSK_NET(bool rsk_in_egroup_p(gid_t gid), return in_egroup_p(KGIDT_INIT(gid)))
RSK_NET(struct user_namespace *rsk_current_user_ns(void), return current_user_ns())
RSK_NET(struct user_namespace *rsk_user_ns_parent(const struct user_namespace *ns), return ns->parent)
RSK_NET(uid_t rsk_user_ns_owner(const struct user_namespace *ns), return __kuid_val(ns->owner))
RSK_NET(bool rsk_net_capable(const struct net *net, int cap), return ns_capable(net->user_ns, cap))
RSK_NET(const void *rsk_prepare_kernel_cred(void), return prepare_kernel_cred(&init_task))
RSK_NET(const void *rsk_override_creds(const void *cred), return override_creds(cred))
RSK_NET(void rsk_revert_creds(const void *cred), revert_creds(cred))
RSK_NET(void rsk_put_cred(const void *cred), put_cred(cred))
RSK_NET(struct pid *rsk_task_tgid(struct task_struct *task), return task_tgid(task))
RSK_NET(struct pid *rsk_current_tgid(void), return task_tgid(current))
RSK_NET(void rsk_get_pid(struct pid *pid), get_pid(pid))
RSK_NET(bool rsk_pid_has_process(struct pid *pid), return pid_has_task(pid, PIDTYPE_TGID))
RSK_NET(bool rsk_in_task(void), return in_task())
RSK_NET(int rsk_numa_node_id(void), return cpu_to_node(raw_smp_processor_id()))
RSK_NET(void rsk_cond_resched(void), cond_resched())
RSK_NET(bool rsk_irqs_disabled(void), return irqs_disabled())
RSK_NET(void rsk_local_bh_disable(void), local_bh_disable())
RSK_NET(void rsk_local_bh_enable(void), local_bh_enable())

/* Modules */
RSK_NET(void rsk_module_get(struct module *module), __module_get(module))
RSK_NET(bool rsk_try_get_this_module(void), return try_module_get(THIS_MODULE))
RSK_NET(void rsk_put_this_module(void), module_put(THIS_MODULE))
/* A module that is being loaded holds one reference of its own. */
RSK_NET(bool rsk_module_has_users(struct module *module),
	return module_refcount(module) > (module->state == MODULE_STATE_COMING))

/* Security */
RSK_NET(void rsk_security_sk_clone(const struct sock *sk, struct sock *newsk),
	security_sk_clone(sk, newsk))

RSK_NET(u64 rsk_siphash(const void *data, size_t len, u64 key0, u64 key1),
	return siphash(data, len, &(siphash_key_t){ { key0, key1 } }))

/* Tracepoints */
RSK_NET(const char *rsk_tracepoint_name(const struct tracepoint *point), return point->name)
RSK_NET(void rsk_tracepoint_synchronize_unregister(void), tracepoint_synchronize_unregister())

/* Copies */
RSK_NET(bool rsk_iov_iter_is_bvec(const struct iov_iter *iter), return iov_iter_is_bvec(iter))
RSK_NET(const struct bio_vec *rsk_iov_iter_bvec(const struct iov_iter *iter), return iter->bvec)
RSK_NET(int rsk_copy_from_sockptr(void *to, sockptr_t from, size_t len),
	return copy_from_sockptr(to, from, len))

/* Pages */
RSK_NET(void *rsk_page_address(const struct page *page), return page_address(page))
/* get_page() and page_address(), unless the page fails sendpage_ok(). */
RSK_NET(void *rsk_get_sendable_page(struct page *page),
	if (!sendpage_ok(page))
		return NULL;
	get_page(page);
	return page_address(page))
RSK_NET(int rsk_page_ref_count(const struct page *page), return page_ref_count(page))
RSK_NET(void rsk_get_page(struct page *page), get_page(page))
RSK_NET(void rsk_put_page(struct page *page), put_page(page))

/* Sockets */
RSK_NET(struct net *rsk_sock_net(const struct sock *sk), return sock_net(sk))
RSK_NET(void rsk_sock_hold(struct sock *sk), sock_hold(sk))
RSK_NET(bool rsk_sock_try_hold(struct sock *sk), return refcount_inc_not_zero(&sk->sk_refcnt))
RSK_NET(void rsk_sock_put(struct sock *sk), sock_put(sk))
RSK_NET(void rsk_bh_lock_sock(struct sock *sk), bh_lock_sock(sk))
RSK_NET(void rsk_bh_unlock_sock(struct sock *sk), bh_unlock_sock(sk))
RSK_NET(void rsk_sock_graft(struct sock *sk, struct socket *sock), sock_graft(sk, sock))
RSK_NET(bool rsk_sock_flag(const struct sock *sk, enum sock_flags flag), return sock_flag(sk, flag))
RSK_NET(void rsk_sock_set_flag(struct sock *sk, enum sock_flags flag), sock_set_flag(sk, flag))
/* sk_userlocks, which is a bit-field in some kernels. */
RSK_NET(u8 rsk_sk_userlocks(const struct sock *sk), return data_race(sk->sk_userlocks))
RSK_NET(void rsk_sk_set_userlocks(struct sock *sk, u8 locks), sk->sk_userlocks = locks)
RSK_NET(int rsk_sock_error(struct sock *sk), return sock_error(sk))
RSK_NET(unsigned long rsk_sock_i_ino(struct sock *sk), return sock_i_ino(sk))
RSK_NET(void rsk_sk_want_sigio(struct sock *sk), sk_set_bit(SOCKWQ_ASYNC_NOSPACE, sk))
RSK_NET(void rsk_sock_poll_wait(struct file *file, struct socket *sock, poll_table *table),
	sock_poll_wait(file, sock, table))

/* Namespaces and neighbours */
RSK_NET(struct net *rsk_maybe_get_net(struct net *net), return maybe_get_net(net))
RSK_NET(void rsk_get_net(struct net *net), get_net(net))
RSK_NET(void rsk_put_net(struct net *net), put_net(net))
RSK_NET(void *rsk_net_generic(const struct net *net, unsigned int id), return net_generic(net, id))
RSK_NET(struct net *rsk_dev_net(const struct net_device *dev), return dev_net(dev))
/* One step each of for_each_netdev_rcu() and its like for addresses. NULL gives the first. */
RSK_NET(struct net_device *rsk_next_netdev_rcu(struct net *net, struct net_device *dev),
	return list_next_or_null_rcu(&net->dev_base_head, dev ? &dev->dev_list : &net->dev_base_head,
				     struct net_device, dev_list))
RSK_NET(struct in_ifaddr *rsk_next_in_ifaddr_rcu(struct net_device *dev, struct in_ifaddr *ifa),
	struct in_device *in_dev = __in_dev_get_rcu(dev);

	if (ifa)
		return rcu_dereference(ifa->ifa_next);
	return in_dev ? rcu_dereference(in_dev->ifa_list) : NULL)
RSK_NET(struct inet6_ifaddr *rsk_next_inet6_ifaddr_rcu(struct net_device *dev, struct inet6_ifaddr *ifa),
	struct inet6_dev *idev = ifa ? ifa->idev : __in6_dev_get(dev);

	if (!idev)
		return NULL;
	return list_next_or_null_rcu(&idev->addr_list, ifa ? &ifa->if_list : &idev->addr_list,
				     struct inet6_ifaddr, if_list))
RSK_NET(bool rsk_ipv6_mod_enabled(void), return ipv6_mod_enabled())
RSK_NET(int rsk_l3mdev_master_ifindex_by_index(struct net *net, int ifindex),
	return l3mdev_master_ifindex_by_index(net, ifindex))
RSK_NET(bool rsk_inet_sk_bound_dev_eq(struct net *net, int bound_dev_if, int dif, int sdif),
	return inet_sk_bound_dev_eq(net, bound_dev_if, dif, sdif))
RSK_NET(bool rsk_inet_port_requires_bind_service(struct net *net, u16 port),
	return inet_port_requires_bind_service(net, port))
/* The sysctl ip_nonlocal_bind of either family. */
RSK_NET(bool rsk_ip_nonlocal_bind(const struct net *net, bool ipv6),
	return ipv6 ? READ_ONCE(net->ipv6.sysctl.ip_nonlocal_bind) :
		      READ_ONCE(net->ipv4.sysctl_ip_nonlocal_bind))
RSK_NET(struct neighbour *rsk_dst_neigh_lookup(const struct dst_entry *dst, const void *daddr),
	return dst_neigh_lookup(dst, daddr))
RSK_NET(gfp_t rsk_sk_gfp_mask(const struct sock *sk, gfp_t gfp), return sk_gfp_mask(sk, gfp))
RSK_NET(bool rsk_netif_running(const struct net_device *dev), return netif_running(dev))
RSK_NET(bool rsk_netif_carrier_ok(const struct net_device *dev), return netif_carrier_ok(dev))
RSK_NET(bool rsk_netif_oper_up(const struct net_device *dev), return netif_oper_up(dev))
RSK_NET(bool rsk_qdisc_tx_is_noop(const struct net_device *dev), return qdisc_tx_is_noop(dev))
RSK_NET(void rsk_neigh_release(struct neighbour *neigh), neigh_release(neigh))
RSK_NET(void rsk_neigh_event_send(struct neighbour *neigh), neigh_event_send(neigh, NULL))
RSK_NET(void rsk_neigh_ha_snapshot(char *to, const struct neighbour *neigh),
	neigh_ha_snapshot(to, neigh, neigh->dev))

/* Generic netlink */
RSK_NET(struct sk_buff *rsk_genlmsg_new(size_t len, gfp_t gfp), return genlmsg_new(len, gfp))
RSK_NET(void rsk_nlmsg_free(struct sk_buff *skb), nlmsg_free(skb))
RSK_NET(void rsk_genlmsg_end(struct sk_buff *skb, void *header), genlmsg_end(skb, header))
RSK_NET(void rsk_genlmsg_cancel(struct sk_buff *skb, void *header), genlmsg_cancel(skb, header))
RSK_NET(int rsk_genlmsg_reply(struct sk_buff *skb, struct genl_info *info),
	return genlmsg_reply(skb, info))
RSK_NET(void rsk_genlmsg_multicast(const struct genl_family *family, struct net *net,
				   struct sk_buff *skb),
	genlmsg_multicast_netns(family, net, skb, 0, 0, GFP_ATOMIC))
RSK_NET(void rsk_genl_set_err(const struct genl_family *family, struct net *net, int code),
	genl_set_err(family, net, 0, 0, code))
/* The namespace and the port of a request's sender. */
RSK_NET(struct net *rsk_netlink_net(const struct sk_buff *request), return sock_net(request->sk))
RSK_NET(u32 rsk_netlink_port(const struct sk_buff *request), return NETLINK_CB(request).portid)
/* genlmsg_put() for a family that has no header of its own. */
RSK_NET(void *rsk_genlmsg_put(struct sk_buff *skb, u32 port, u32 sequence, int family_id,
			      unsigned int version, int flags, u8 cmd),
	const struct genl_family family = { .id = family_id, .version = version };

	return genlmsg_put(skb, port, sequence, &family, flags, cmd))
RSK_NET(struct nlattr *rsk_nla_nest_start(struct sk_buff *skb, int type),
	return nla_nest_start(skb, type))
RSK_NET(void rsk_nla_nest_end(struct sk_buff *skb, struct nlattr *start), nla_nest_end(skb, start))
