// SPDX-License-Identifier: GPL-2.0
/*
 * The least that a kernel module can do to exchange rdmasock's messages: verbs alone, with
 * no system call, copy, lock, timer or flow control. A thread sleeps until its completion
 * queue interrupts, and polls that itself. Both ends are in this node.
 *
 * Writing "KIND ADDRESS PORT SIZE COUNT" to the parameter "run" does the exchange twice,
 * and the meter counts the second:
 *
 *   echo      COUNT round trips of a header and SIZE bytes
 *   stream    COUNT writes of SIZE bytes to a region that stays registered, each with a header
 *   connect   COUNT connections, each with its own domain, queue and queue pair
 */
#include <linux/delay.h>
#include <linux/inet.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <rdma/rdma_cm.h>

#include "meter.h"

#define HEADER 8
#define DEPTH 16
/* So many sends share a completion, where nothing waits for it. */
#define UNSIGNALLED (DEPTH / 4)
#define PATIENCE (60 * HZ)

enum kind { ECHO, STREAM, CONNECT };
static const char * const kinds[] = { "echo", "stream", "connect" };

struct end {
	struct rdma_cm_id *id;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_mr *region;
	struct ib_sge sge;
	wait_queue_head_t changed;
	bool notified;
	/* A bit for each enum rdma_cm_event_type that has come. */
	unsigned long events;
	unsigned int posted, sent, received;
};

static struct {
	enum kind kind;
	struct sockaddr_in address;
	unsigned int size, count;
	void *memory;
	struct end client, server;
	struct completion served;
	int server_error;
} run;

static void notified(struct ib_cq *cq, void *context)
{
	struct end *end = context;

	WRITE_ONCE(end->notified, true);
	wake_up(&end->changed);
}

static int handle_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct end *end = id->context;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		end->id = id;
	set_bit(event->event, &end->events);
	wake_up(&end->changed);
	return 0;
}

static int await_event(struct end *end, enum rdma_cm_event_type type)
{
	return wait_event_timeout(end->changed, test_and_clear_bit(type, &end->events), PATIENCE) ?
		0 : -ETIMEDOUT;
}

static int post_receive(struct end *end)
{
	struct ib_recv_wr request = { .sg_list = &end->sge, .num_sge = 1 };

	return ib_post_recv(end->id->qp, &request, NULL);
}

static int post_send(struct end *end)
{
	struct ib_send_wr request = {
		.wr_id = ++end->posted, .opcode = IB_WR_SEND, .sg_list = &end->sge, .num_sge = 1,
	};

	if (end->posted % UNSIGNALLED == 0)
		request.send_flags = IB_SEND_SIGNALED;
	return ib_post_send(end->id->qp, &request, NULL);
}

static int post_write(struct end *end, const struct ib_mr *region)
{
	struct ib_sge sge = { end->sge.addr, run.size, end->sge.lkey };
	struct ib_rdma_wr request = {
		.wr = { .opcode = IB_WR_RDMA_WRITE, .sg_list = &sge, .num_sge = 1 },
		.remote_addr = region->iova, .rkey = region->rkey,
	};

	return ib_post_send(end->id->qp, &request.wr, NULL);
}

static int register_region(struct end *end)
{
	struct ib_reg_wr request = {
		.wr.opcode = IB_WR_REG_MR, .access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE,
	};
	struct ib_mr *region = ib_alloc_mr(end->pd, IB_MR_TYPE_MEM_REG, PFN_UP(run.size));
	struct scatterlist memory;

	if (IS_ERR(region))
		return PTR_ERR(region);
	end->region = request.mr = region;
	request.key = region->rkey;
	sg_init_one(&memory, run.memory, run.size);
	if (ib_dma_map_sg(end->id->device, &memory, 1, DMA_FROM_DEVICE) != 1 ||
	    ib_map_mr_sg(region, &memory, 1, NULL, PAGE_SIZE) != 1)
		return -ENOMEM;
	return ib_post_send(end->id->qp, &request.wr, NULL);
}

/* Takes completions until `*count` has reached `wanted`. */
static int await_count(struct end *end, const unsigned int *count, int wanted)
{
	struct ib_wc wc[DEPTH / 2];

	while ((int)*count < wanted) {
		int found, error = 0;

		wait_event(end->changed, READ_ONCE(end->notified));
		WRITE_ONCE(end->notified, false);
		ib_req_notify_cq(end->cq, IB_CQ_NEXT_COMP);
		do {
			found = ib_poll_cq(end->cq, ARRAY_SIZE(wc), wc);
			for (int i = 0; i < found && !error; i++) {
				if (wc[i].status != IB_WC_SUCCESS) {
					error = -EIO;
				} else if (wc[i].wr_id) {
					end->sent = wc[i].wr_id;
				} else {
					end->received++;
					error = post_receive(end);
				}
			}
		} while (found == ARRAY_SIZE(wc) && !error);
		if (error || found < 0)
			return error ?: found;
	}
	return 0;
}

static int create_qp(struct end *end)
{
	struct ib_device *device = end->id->device;
	struct ib_cq_init_attr cq_attributes = { .cqe = 2 * DEPTH };
	struct ib_qp_init_attr attributes = {
		.cap = { run.kind == STREAM ? 2 * DEPTH : DEPTH, DEPTH, 1, 1 },
		.sq_sig_type = IB_SIGNAL_REQ_WR, .qp_type = IB_QPT_RC,
	};
	int error;

	end->posted = end->sent = end->received = 0;
	end->pd = ib_alloc_pd(device, 0);
	if (IS_ERR(end->pd))
		return PTR_ERR(end->pd);
	end->cq = ib_create_cq(device, notified, NULL, end, &cq_attributes);
	if (IS_ERR(end->cq))
		return PTR_ERR(end->cq);
	attributes.send_cq = attributes.recv_cq = end->cq;
	/* A soft device takes the kernel's own addresses. */
	end->sge = (struct ib_sge){
		(uintptr_t)run.memory, run.kind == STREAM ? HEADER : run.size, end->pd->local_dma_lkey,
	};
	error = ib_uses_virt_dma(device) ? rdma_create_qp(end->id, end->pd, &attributes) : -ENODEV;
	for (int i = 0; i < DEPTH && run.kind != CONNECT && !error; i++)
		error = post_receive(end);
	return error ?: ib_req_notify_cq(end->cq, IB_CQ_NEXT_COMP);
}

static void destroy(struct end *end)
{
	struct rdma_cm_id *id = xchg(&end->id, NULL);

	if (IS_ERR_OR_NULL(id))
		return;
	if (id->qp)
		rdma_destroy_qp(id);
	if (end->region)
		ib_dereg_mr(xchg(&end->region, NULL));
	if (!IS_ERR_OR_NULL(end->cq))
		ib_destroy_cq(end->cq);
	if (!IS_ERR_OR_NULL(end->pd))
		ib_dealloc_pd(end->pd);
	end->cq = NULL;
	end->pd = NULL;
	rdma_destroy_id(id);
}

static struct rdma_conn_param parameters = { .retry_count = 6, .rnr_retry_count = 7 };

static int serve_messages(struct end *end)
{
	/* The client writes only once it has this message. */
	int error = run.kind == STREAM ? register_region(end) ?: post_send(end) : 0;

	for (int i = 1; i <= 2 * run.count && !error; i++) {
		error = await_count(end, &end->received, i);
		if (!error && (run.kind == ECHO || i % run.count == 0))
			error = post_send(end);
	}
	return error;
}

/* The client connects again only once this has completed `served`. */
static int serve(void *unused)
{
	struct end *end = &run.server;
	int error = 0;

	for (int i = run.kind == CONNECT ? 2 * run.count : 1; i && !error; i--) {
		error = await_event(end, RDMA_CM_EVENT_CONNECT_REQUEST) ?: create_qp(end) ?:
			rdma_accept(end->id, &parameters) ?:
			await_event(end, RDMA_CM_EVENT_ESTABLISHED) ?:
			(run.kind == CONNECT ? 0 : serve_messages(end)) ?:
			await_event(end, RDMA_CM_EVENT_DISCONNECTED) ?: rdma_disconnect(end->id);
		destroy(end);
		run.server_error = error;
		complete(&run.served);
	}
	return 0;
}

static int connect(struct end *end)
{
	end->id = rdma_create_id(&init_net, handle_event, end, RDMA_PS_TCP, IB_QPT_RC);
	return PTR_ERR_OR_ZERO(end->id) ?:
		rdma_resolve_addr(end->id, NULL, (struct sockaddr *)&run.address, 1000) ?:
		await_event(end, RDMA_CM_EVENT_ADDR_RESOLVED) ?: rdma_resolve_route(end->id, 1000) ?:
		await_event(end, RDMA_CM_EVENT_ROUTE_RESOLVED) ?: create_qp(end) ?:
		rdma_connect(end->id, &parameters) ?: await_event(end, RDMA_CM_EVENT_ESTABLISHED);
}

static int disconnect(struct end *end, int error)
{
	error = error ?: rdma_disconnect(end->id) ?: await_event(end, RDMA_CM_EVENT_DISCONNECTED);
	destroy(end);
	wait_for_completion(&run.served);
	return error ?: run.server_error;
}

static int batch(struct end *end)
{
	unsigned int answers = end->received;
	int error = 0;

	for (int i = 0; i < run.count && !error; i++) {
		if (run.kind == CONNECT)
			error = disconnect(end, connect(end));
		else if (run.kind == ECHO)
			error = post_send(end) ?: await_count(end, &end->received, end->posted);
		else
			error = await_count(end, &end->sent, end->posted - UNSIGNALLED) ?:
				post_write(end, run.server.region) ?: post_send(end);
	}
	return error ?: run.kind == STREAM ? await_count(end, &end->received, answers + 1) : 0;
}

static int drive(struct end *end)
{
	int error = (run.kind == CONNECT ? 0 : connect(end)) ?:
		    await_count(end, &end->received, run.kind == STREAM) ?: batch(end);

	meter(METER_START);
	error = error ?: batch(end);
	meter(METER_STOP);
	return run.kind == CONNECT ? error : disconnect(end, error);
}

static int listen_and_drive(void)
{
	struct rdma_cm_id *listener;
	struct task_struct *server;
	int error;

	listener = rdma_create_id(&init_net, handle_event, &run.server, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(listener))
		return PTR_ERR(listener);
	server = kthread_create(serve, NULL, "floor");
	error = PTR_ERR_OR_ZERO(server) ?:
		rdma_bind_addr(listener, (struct sockaddr *)&run.address) ?: rdma_listen(listener, 1);
	if (!IS_ERR(server)) {
		get_task_struct(server);
		if (!error) {
			wake_up_process(server);
			error = drive(&run.client);
		}
		kthread_stop(server);
		put_task_struct(server);
	}
	rdma_destroy_id(listener);
	return error;
}

static int start(const char *text, const struct kernel_param *param)
{
	char kind[8], address[INET_ADDRSTRLEN];
	int error;
	u16 port;

	memset(&run, 0, sizeof(run));
	if (sscanf(text, "%7s %15s %hu %u %u", kind, address, &port, &run.size, &run.count) != 5)
		return -EINVAL;
	error = match_string(kinds, ARRAY_SIZE(kinds), kind);
	if (error < 0)
		return error;
	run.kind = error;
	run.size += run.kind == STREAM ? 0 : HEADER;
	run.address = (struct sockaddr_in){ AF_INET, htons(port), { in_aton(address) } };
	init_waitqueue_head(&run.client.changed);
	init_waitqueue_head(&run.server.changed);
	init_completion(&run.served);
	run.memory = kzalloc(run.size, GFP_KERNEL);
	error = run.memory ? listen_and_drive() : -ENOMEM;
	kfree(run.memory);
	return error;
}
module_param_call(run, start, NULL, NULL, 0200);
MODULE_PARM_DESC(run, "The exchange to make");

MODULE_DESCRIPTION("Exchanges messages on verbs alone, as the floor of the benchmark");
MODULE_LICENSE("GPL");
