// SPDX-License-Identifier: GPL-2.0
/* The differences that need a function. compat.h describes each. */

#include "compat.h"

#ifndef HAVE_PROTO_IOCTL_KERNEL_ARG
static int ioctl_to_user(struct sock *sk, int command, unsigned long arg)
{
	struct rsk_proto *proto = container_of(sk->sk_prot_creator, struct rsk_proto, proto);
	int result, err = proto->ioctl(sk, command, &result);

	return err ?: put_user(result, (int __user *)arg);
}
#endif

void rsk_complete_proto(struct rsk_proto *proto)
{
#ifdef HAVE_IPV6_PINFO_OFFSET
	proto->proto.ipv6_pinfo_offset = proto->ipv6_pinfo_offset;
#endif
#ifdef HAVE_PROTO_IOCTL_KERNEL_ARG
	proto->proto.ioctl = proto->ioctl;
#else
	proto->proto.ioctl = ioctl_to_user;
#endif
}

#ifdef HAVE_PROTO_ACCEPT_ARG
static int accept_with_arg(struct socket *sock, struct socket *new, struct proto_accept_arg *arg)
{
	const struct rsk_proto_ops *ops = container_of(sock->ops, struct rsk_proto_ops, ops);

	return ops->accept(sock, new, arg->flags, arg->kern);
}
#endif

#ifdef HAVE_SENDPAGE
static ssize_t copy_page_to_socket(struct socket *sock, struct page *page, int offset, size_t size,
				   int flags)
{
	if (flags & MSG_SENDPAGE_NOTLAST)
		flags |= MSG_MORE;
	return sock_no_sendpage(sock, page, offset, size, flags);
}
#endif

void rsk_complete_proto_ops(struct rsk_proto_ops *ops)
{
#ifdef HAVE_PROTO_ACCEPT_ARG
	ops->ops.accept = accept_with_arg;
#else
	ops->ops.accept = ops->accept;
#endif
#ifdef HAVE_SPLICE_EOF
	ops->ops.splice_eof = ops->splice_eof;
#endif
#ifdef HAVE_SENDPAGE
	ops->ops.sendpage = copy_page_to_socket;
#endif
}

/* Older kernels let any attribute through where a command has no policy, or one of no length. */
#define NO_ATTRIBUTES_MAX 1
static const struct nla_policy no_attributes[NO_ATTRIBUTES_MAX + 1];

static int size_pages(struct netlink_callback *cb)
{
	cb->min_dump_alloc = RSK_GENL_REPLY_LEN;
	return 0;
}

#ifdef HAVE_GENL_SPLIT_OPS
static const void *genl_operations(const struct genl_family *family)
{
	return family->split_ops;
}

static int genl_add_commands(struct genl_family *family, const struct rsk_genl_command *commands,
			     unsigned int count)
{
	struct genl_split_ops *ops = kcalloc(2 * count, sizeof(*ops), GFP_KERNEL);
	const struct rsk_genl_command *command;

	if (!ops)
		return -ENOMEM;
	family->split_ops = ops;
	for (command = commands; command < commands + count; command++) {
		if (command->doit)
			ops[family->n_split_ops++] = (struct genl_split_ops){
				.cmd = command->cmd,
				.flags = command->flags | GENL_CMD_CAP_DO,
				.policy = command->policy ?: no_attributes,
				.maxattr = command->maxattr ?: NO_ATTRIBUTES_MAX,
				.doit = command->doit,
			};
		if (command->dumpit)
			ops[family->n_split_ops++] = (struct genl_split_ops){
				.cmd = command->cmd,
				.flags = command->flags | GENL_CMD_CAP_DUMP,
				.policy = no_attributes,
				.maxattr = NO_ATTRIBUTES_MAX,
				.start = size_pages,
				.dumpit = command->dumpit,
			};
	}
	return 0;
}
#else
static const void *genl_operations(const struct genl_family *family)
{
	return family->ops;
}

/* A command has one policy here, so its dump would take the other's attributes. */
static int refuse_attributes(struct netlink_callback *cb)
{
	return nlmsg_attrlen(cb->nlh, GENL_HDRLEN) > 0 ? -EINVAL : size_pages(cb);
}

static int genl_add_commands(struct genl_family *family, const struct rsk_genl_command *commands,
			     unsigned int count)
{
	struct genl_ops *ops = kcalloc(count, sizeof(*ops), GFP_KERNEL);
	const struct rsk_genl_command *command;

	if (!ops)
		return -ENOMEM;
	family->ops = ops;
	for (command = commands; command < commands + count; command++)
		ops[family->n_ops++] = (struct genl_ops){
			.cmd = command->cmd,
			.flags = command->flags,
			.policy = command->policy ?: no_attributes,
			.maxattr = command->maxattr ?: NO_ATTRIBUTES_MAX,
			.doit = command->doit,
			.start = refuse_attributes,
			.dumpit = command->dumpit,
		};
	return 0;
}
#endif

int rsk_genl_register_family(struct genl_family *family, const struct rsk_genl_command *commands,
			     unsigned int count)
{
	int err = genl_add_commands(family, commands, count) ?: genl_register_family(family);

	if (err)
		kfree(genl_operations(family));
	return err;
}

void rsk_genl_unregister_family(struct genl_family *family)
{
	genl_unregister_family(family);
	kfree(genl_operations(family));
}

void rsk_set_missing_attribute(struct netlink_ext_ack *ack, u16 type)
{
#ifdef HAVE_EXT_ACK_MISS_TYPE
	ack->miss_type = type;
#endif
}
