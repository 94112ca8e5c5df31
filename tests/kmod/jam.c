// SPDX-License-Identifier: GPL-2.0
/*
 * While it is loaded, this occupies the connection manager's ordered workqueue.
 * No route is resolved then, and an id that waits for one cannot be destroyed,
 * which holds sockets in two states that otherwise last for microseconds.
 */
#include <linux/inet.h>
#include <linux/module.h>
#include <rdma/rdma_cm.h>

static char *address = "";
module_param(address, charp, 0);
MODULE_PARM_DESC(address, "An IPv4 address of an RDMA device, which cannot be removed meanwhile");

static DECLARE_COMPLETION(jammed);
static DECLARE_COMPLETION(released);
static struct rdma_cm_id *id;

static int occupy(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED) {
		complete(&jammed);
		wait_for_completion_state(&released, TASK_IDLE);
	}
	return 0;
}

static int __init jam_init(void)
{
	struct sockaddr_in source = { .sin_family = AF_INET };
	/* The wildcard is the one destination that is resolved on that workqueue. */
	struct sockaddr_in wildcard = { .sin_family = AF_INET };
	int ret;

	if (!in4_pton(address, -1, (u8 *)&source.sin_addr, -1, NULL))
		return -EINVAL;
	id = rdma_create_id(&init_net, occupy, NULL, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);
	ret = rdma_resolve_addr(id, (struct sockaddr *)&source, (struct sockaddr *)&wildcard,
				MSEC_PER_SEC);
	if (ret) {
		rdma_destroy_id(id);
		return ret;
	}
	wait_for_completion(&jammed);
	return 0;
}
module_init(jam_init);

static void __exit jam_exit(void)
{
	complete(&released);
	rdma_destroy_id(id);
}
module_exit(jam_exit);

MODULE_DESCRIPTION("Holds up the RDMA connection manager");
MODULE_LICENSE("GPL");
