// SPDX-License-Identifier: GPL-2.0
/*
 * Makes an RDMA device report an error completion or an event on request. Writing
 * "KIND STATUS" to the parameter "next" arms one, for a connected queue pair:
 *
 *   send, receive   The next such request fails with that enum ib_wc_status
 *   unsignalled     The same for a send that asked for no completion, so that
 *                   only the status and the queue pair are valid
 *   qp, cq, device  The next receive is followed by that enum ib_event_type, for its
 *                   queue pair, its completion queue, or port 1 of its device
 *
 * The module cannot be unloaded: nothing tells when a wrapped call has left it.
 */
#include <linux/module.h>
#include <rdma/ib_verbs.h>

enum kind { NONE, SEND, RECEIVE, UNSIGNALLED, QP, CQ, DEVICE };

static const char * const kinds[] = {
	"none", "send", "receive", "unsignalled", "qp", "cq", "device"
};

static enum kind armed;
static unsigned int status;
static int (*real_poll_cq)(struct ib_cq *cq, int count, struct ib_wc *wc);

static int arm(const char *text, const struct kernel_param *param)
{
	char name[16];
	int kind;

	if (sscanf(text, "%15s %u", name, &status) != 2)
		return -EINVAL;
	kind = match_string(kinds, ARRAY_SIZE(kinds), name);
	if (kind < 0)
		return kind;
	/* Pairs with the cmpxchg() in spoil(), which then reads the status. */
	smp_store_release(&armed, kind);
	return 0;
}
module_param_call(next, arm, NULL, NULL, 0200);
MODULE_PARM_DESC(next, "The kind and the status of the next error completion");

static void raise_event(enum kind kind, struct ib_qp *qp)
{
	struct ib_event event = { .device = qp->device, .event = status };

	if (kind == QP) {
		event.element.qp = qp;
		qp->event_handler(&event, qp->qp_context);
	} else if (kind == CQ) {
		event.element.cq = qp->recv_cq;
		qp->recv_cq->event_handler(&event, qp->recv_cq->cq_context);
	} else {
		event.element.port_num = 1;
		ib_dispatch_event(&event);
	}
}

static void spoil(struct ib_wc *wc)
{
	enum kind kind = READ_ONCE(armed);
	struct ib_qp *qp = wc->qp;

	if (kind == NONE || wc->status != IB_WC_SUCCESS || qp->qp_type != IB_QPT_RC)
		return;
	if ((kind != SEND && kind != UNSIGNALLED) != !!(wc->opcode & IB_WC_RECV))
		return;
	if (cmpxchg(&armed, kind, NONE) != kind)
		return;
	if (kind >= QP)
		return raise_event(kind, qp);
	if (kind == UNSIGNALLED) {
		memset(wc, 0xa5, sizeof(*wc));
		wc->qp = qp;
	}
	/* No error completion has a valid opcode. This one is the most misleading. */
	wc->opcode = kind == RECEIVE ? IB_WC_SEND : IB_WC_RECV;
	wc->status = status;
}

static int spoiling_poll_cq(struct ib_cq *cq, int count, struct ib_wc *wc)
{
	int found = real_poll_cq(cq, count, wc);

	for (int i = 0; i < found; i++)
		spoil(&wc[i]);
	return found;
}

static int wrap(struct ib_device *device)
{
	if (real_poll_cq && real_poll_cq != device->ops.poll_cq)
		return -EOPNOTSUPP;
	real_poll_cq = device->ops.poll_cq;
	/* Whoever calls the wrapper must find what it wraps. */
	smp_store_release(&device->ops.poll_cq, spoiling_poll_cq);
	return 0;
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = wrap,
};

static int __init completions_init(void)
{
	return ib_register_client(&client);
}
module_init(completions_init);

MODULE_DESCRIPTION("Turns RDMA completions into errors");
MODULE_LICENSE("GPL");
