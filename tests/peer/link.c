// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "link.h"
#include "wire.h"

/* Only turns a hang into a failure. */
#define PATIENCE_MS 60000

#define MUST(condition)					\
	do {						\
		if (!(condition))			\
			err(1, "%s", #condition);	\
	} while (0)

static struct rdma_cm_id *second_listener;
static void (*answer_second)(struct link *request);

static void serve_second_listener(void)
{
	struct rdma_cm_id *listener = second_listener;
	struct link request;

	/* Taking a request is a wait too. */
	second_listener = NULL;
	link_await_request(&request, listener);
	answer_second(&request);
	second_listener = listener;
}

/* False after the timeout. It may return with no file ready, having served the second listener. */
static bool watch(struct pollfd *files, size_t count, int timeout_ms)
{
	struct pollfd all[count + 1];
	int ready;

	memcpy(all, files, count * sizeof(*files));
	all[count] = (struct pollfd){
		.fd = second_listener ? second_listener->channel->fd : -1,
		.events = POLLIN,
	};
	MUST((ready = poll(all, count + 1, timeout_ms)) >= 0);
	memcpy(files, all, count * sizeof(*files));
	if (all[count].revents)
		serve_second_listener();
	return ready;
}

static void await_any(struct pollfd *files, size_t count)
{
	if (!watch(files, count, PATIENCE_MS))
		errx(1, "nothing happened for %d ms", PATIENCE_MS);
}

static enum rdma_cm_event_type next_event(struct link *link, struct rdma_event_channel *channel)
{
	struct pollfd file = { .fd = channel->fd, .events = POLLIN };
	enum rdma_cm_event_type type;
	struct rdma_cm_event *event;
	struct rdma_conn_param *said;

	do {
		await_any(&file, 1);
		if (!file.revents && link->ended)
			return RDMA_CM_EVENT_DISCONNECTED;
	} while (!file.revents);
	MUST(!rdma_get_cm_event(channel, &event));
	type = event->event;
	said = &event->param.conn;
	link->id = event->id;
	if (said->private_data && said->private_data_len <= LINK_PRIVATE_SIZE) {
		link->heard.length = said->private_data_len;
		memcpy(link->heard.bytes, said->private_data, said->private_data_len);
	}
	if (type == RDMA_CM_EVENT_REJECTED || type == RDMA_CM_EVENT_DISCONNECTED)
		link->ended = true;
	rdma_ack_cm_event(event);
	return type;
}

/* The other end is always free to end the link instead. */
static void expect(struct link *link, struct rdma_event_channel *channel,
		   enum rdma_cm_event_type wanted)
{
	enum rdma_cm_event_type type = next_event(link, channel);

	if (type != wanted && !link->ended)
		errx(1, "got %s, not %s", rdma_event_str(type), rdma_event_str(wanted));
}

static struct rdma_cm_id *new_id(void)
{
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;

	MUST(channel = rdma_create_event_channel());
	MUST(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

static struct rdma_addrinfo *look_up(const char *address, const char *port, int flags)
{
	struct rdma_addrinfo *found, hints = {
		.ai_flags = flags | RAI_NUMERICHOST | RAI_NOROUTE,
		.ai_port_space = RDMA_PS_TCP,
	};

	MUST(!rdma_getaddrinfo(address, port, &hints, &found));
	return found;
}

struct rdma_cm_id *link_listen(const char *address, const char *port)
{
	struct rdma_addrinfo *local = look_up(address, port, RAI_PASSIVE);
	struct rdma_cm_id *id = new_id();

	MUST(!rdma_bind_addr(id, local->ai_src_addr));
	MUST(!rdma_listen(id, 16));
	rdma_freeaddrinfo(local);
	return id;
}

void link_serve_meanwhile(struct rdma_cm_id *listener, void (*answer)(struct link *request))
{
	second_listener = listener;
	answer_second = answer;
}

bool link_watch(struct rdma_cm_id *listener, int timeout_ms)
{
	struct pollfd file = { .fd = listener ? listener->channel->fd : -1, .events = POLLIN };

	watch(&file, 1, timeout_ms);
	return file.revents;
}

void link_await_request(struct link *link, struct rdma_cm_id *listener)
{
	struct rdma_event_channel *own;

	*link = (struct link){};
	/* A standby may have any time to wait. */
	while (!link_watch(listener, -1))
		;
	expect(link, listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	MUST(own = rdma_create_event_channel());
	MUST(!rdma_migrate_id(link->id, own));
}

void link_resolve(struct link *link, const char *address, const char *port)
{
	struct rdma_addrinfo *remote = look_up(address, port, 0);

	*link = (struct link){ .id = new_id() };
	MUST(!rdma_resolve_addr(link->id, NULL, remote->ai_dst_addr, 2000));
	expect(link, link->id->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	MUST(!rdma_resolve_route(link->id, 2000));
	expect(link, link->id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	rdma_freeaddrinfo(remote);
}

static void post_receives(struct link *link)
{
	for (size_t i = 0; i < link->receives; i++)
		link_give_back(link, link->outgoing + link->send_size + i * link->receive_size);
}

static struct ibv_cq *new_cq(struct link *link, size_t depth)
{
	struct ibv_cq *cq;

	MUST(cq = ibv_create_cq(link->id->verbs, depth, NULL, link->completions, 0));
	MUST(!ibv_req_notify_cq(cq, 0));
	return cq;
}

void link_equip(struct link *link, size_t receives, size_t receive_size, bool completes)
{
	size_t send_size = MAX(LINK_SEND_SIZE, receive_size + 1);
	size_t size = send_size + receives * receive_size;
	struct ibv_qp_init_attr shape = {
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
		.cap = { .max_send_wr = 1, .max_send_sge = 1,
			 .max_recv_wr = receives, .max_recv_sge = 1 },
	};
	struct ibv_pd *pd = link->id->pd;

	link->send_size = send_size;
	link->receives = receives;
	link->receive_size = receive_size;
	MUST(link->outgoing = calloc(1, size));
	MUST(link->mr = ibv_reg_mr(pd, link->outgoing, size, IBV_ACCESS_LOCAL_WRITE));
	MUST(link->completions = ibv_create_comp_channel(link->id->verbs));
	shape.send_cq = link->send_cq = new_cq(link, 1);
	shape.recv_cq = link->receive_cq = new_cq(link, receives);
	if (!completes) {
		/* librdmacm confirms a reply only for a queue pair that it made. */
		MUST(link->qp = ibv_create_qp(pd, &shape));
		return;
	}
	MUST(!rdma_create_qp(link->id, pd, &shape));
	link->qp = link->id->qp;
	post_receives(link);
}

void link_offer_region(struct link *link, uint8_t reads)
{
	static uint8_t bytes[LINK_REGION_SIZE] = "any old";

	link->reads = reads;
	MUST(link->region = ibv_reg_mr(link->id->pd, bytes, sizeof(bytes), IBV_ACCESS_REMOTE_READ));
}

void link_withdraw_region(struct link *link)
{
	MUST(!link->region || !ibv_dereg_mr(link->region));
	link->region = NULL;
}

/* With no RNR retries, a message that finds no receive fails the other end's link. */
static struct rdma_conn_param terms(struct link *link, const struct private_data *hello)
{
	return (struct rdma_conn_param){
		.private_data = hello->bytes,
		.private_data_len = hello->length,
		.responder_resources = link->reads,
		.initiator_depth = link->reads,
		.retry_count = link->region ? 7 : 6,
		.qp_num = link->qp->qp_num,
	};
}

void link_connect(struct link *link, const struct private_data *hello)
{
	struct rdma_conn_param request = terms(link, hello);

	MUST(!rdma_connect(link->id, &request));
	expect(link, link->id->channel,
	       link->id->qp ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_RESPONSE);
}

void link_accept(struct link *link, const struct private_data *hello, bool will_read)
{
	struct rdma_conn_param reply = terms(link, hello);

	reply.initiator_depth = will_read;
	if (rdma_accept(link->id, &reply)) {
		/* The other end has withdrawn its request, and no event will say so. */
		MUST(errno == EINVAL);
		link->ended = true;
		return;
	}
	expect(link, link->id->channel, RDMA_CM_EVENT_ESTABLISHED);
}

void link_reject(struct link *link, const void *bytes, size_t length)
{
	MUST(!rdma_reject(link->id, bytes, length));
	link->ended = true;
}

/*
 * No READs were agreed on, so our own queue pair would hold one back for ever.
 * It can be set up again only while the link has carried nothing.
 */
void link_insist_on_reads(struct link *link)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS };
	struct ibv_qp_attr attributes = { .qp_state = IBV_QPS_RESET };
	int mask = IBV_QP_STATE;

	MUST(!ibv_modify_qp(link->qp, &attributes, mask));
	for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
		attributes.qp_state = states[i];
		MUST(!rdma_init_qp_attr(link->id, &attributes, &mask));
		attributes.max_rd_atomic = 1;
		MUST(!ibv_modify_qp(link->qp, &attributes, mask));
	}
	post_receives(link);
}

static bool completed(struct ibv_cq *cq, struct ibv_wc *completion)
{
	int count = ibv_poll_cq(cq, 1, completion);

	MUST(count >= 0);
	return count;
}

static enum ibv_wc_status perform(struct link *link, struct ibv_send_wr *work, size_t length)
{
	struct ibv_sge piece = { (uintptr_t)link->outgoing, length, link->mr->lkey };
	struct ibv_send_wr *refused;
	struct ibv_wc completion;

	if (link->ended)
		return IBV_WC_WR_FLUSH_ERR;
	work->sg_list = &piece;
	work->num_sge = length > 0;
	MUST(!ibv_post_send(link->qp, work, &refused));
	while (!completed(link->send_cq, &completion)) {
		/* The verdict on an access is wanted even if a disconnect overtakes it. */
		if (link->ended && (work->opcode == IBV_WR_SEND ||
				    work->opcode == IBV_WR_SEND_WITH_INV))
			return IBV_WC_WR_FLUSH_ERR;
		link_wait(link);
	}
	return completion.status;
}

enum ibv_wc_status link_send(struct link *link, size_t length)
{
	struct ibv_send_wr work = {
		.opcode = link->invalidate ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND,
		.invalidate_rkey = link->invalidate,
	};

	link->invalidate = 0;
	return perform(link, &work, length);
}

enum ibv_wc_status link_access(struct link *link, enum ibv_wr_opcode opcode, uint64_t address,
			       uint32_t key, size_t length)
{
	struct ibv_send_wr work = { .opcode = opcode, .wr.rdma = { address, key } };

	return perform(link, &work, length);
}

uint8_t *link_receive(struct link *link, size_t *length)
{
	struct ibv_wc completion;

	while (completed(link->receive_cq, &completion)) {
		if (completion.status == IBV_WC_WR_FLUSH_ERR)
			continue;
		if (completion.status != IBV_WC_SUCCESS)
			errx(1, "a receive failed: %s", ibv_wc_status_str(completion.status));
		if (completion.opcode != IBV_WC_RECV || completion.wc_flags & IBV_WC_WITH_IMM)
			errx(1, "the other end sent more than a plain SEND");
		*length = completion.byte_len;
		return (uint8_t *)(uintptr_t)completion.wr_id;
	}
	return NULL;
}

void link_give_back(struct link *link, uint8_t *message)
{
	struct ibv_sge piece = { (uintptr_t)message, link->receive_size, link->mr->lkey };
	struct ibv_recv_wr *refused, work = { .wr_id = piece.addr, .sg_list = &piece, .num_sge = 1 };

	MUST(!ibv_post_recv(link->qp, &work, &refused));
}

void link_wait(struct link *link)
{
	struct pollfd files[] = {
		{ .fd = link->completions->fd, .events = POLLIN },
		{ .fd = link->id->channel->fd, .events = POLLIN },
	};
	struct ibv_cq *cq;
	void *context;

	await_any(files, ARRAY_SIZE(files));
	if (!files[0].revents) {
		if (files[1].revents)
			expect(link, link->id->channel, RDMA_CM_EVENT_DISCONNECTED);
		return;
	}
	MUST(!ibv_get_cq_event(link->completions, &cq, &context));
	ibv_ack_cq_events(cq, 1);
	MUST(!ibv_req_notify_cq(cq, 0));
}

void link_await_end(struct link *link)
{
	while (!link->ended)
		link_wait(link);
}

void link_halt(struct link *link)
{
	MUST(!ibv_modify_qp(link->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			    IBV_QP_STATE));
}

void link_close(struct link *link)
{
	struct rdma_event_channel *channel = link->id->channel;

	if (link->qp) {
		/* This fails, harmlessly, on a link that was never established. */
		rdma_disconnect(link->id);
		MUST(!ibv_destroy_qp(link->qp));
		link->id->qp = NULL;
		MUST(!ibv_destroy_cq(link->send_cq));
		MUST(!ibv_destroy_cq(link->receive_cq));
		MUST(!ibv_destroy_comp_channel(link->completions));
		MUST(!ibv_dereg_mr(link->mr));
		link_withdraw_region(link);
		free(link->outgoing);
	}
	MUST(!rdma_destroy_id(link->id));
	rdma_destroy_event_channel(channel);
}
