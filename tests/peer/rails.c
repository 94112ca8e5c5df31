// SPDX-License-Identifier: GPL-2.0
#include <endian.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

#include "rail_connector.h"
#include "rail_listener.h"
#include "rails.h"
#include "steps.h"

#define IS(text) (!strcmp(name, text))

enum { FLOW_BYTES = 10000, FLOW_PAUSE_US = 10000 };

struct run {
	struct rail_end end;
	bool listens;
	/* The step that the stream's end cut short, or "". */
	const char *stopped;
};

/* Whether a new link has yet to say what was lost, or some of that has yet to be sent again. */
static bool is_behind(const struct rail_end *end)
{
	const struct ledger *ledger = end->stream.ledger;

	return ledger && (ledger->relinked || ledger->position < ledger->length ||
			  ledger->fin_sent != end->stream.fin_sent);
}

static uint8_t fin_flags(const struct rail_end *end)
{
	return FLAG_FIN | (end->stream.ledger ? FLAG_PING : 0);
}

/* False if it sent nothing. The bytes are cut into other messages than the first time. */
static bool send_again(struct rail_end *end)
{
	const struct ledger *ledger = &end->ledger;
	size_t length;

	if (!is_behind(end) || ledger->relinked)
		return false;
	length = stream_some_size(&end->stream);
	length = MIN(length, ledger->length - ledger->position);
	if (length)
		memcpy(stream_payload(&end->stream), ledger->bytes + ledger->position, length);
	return stream_send(&end->stream, length ? 0 : fin_flags(end), length);
}

/* Makes some progress, or waits for it. False once there can be no more. */
static bool turn(struct run *run)
{
	struct rail_end *end = &run->end;

	if (!end->deaf && (send_again(end) || stream_turn(&end->stream)))
		return true;
	return run->listens && rail_listener_recover();
}

static bool send_control(struct run *run, uint8_t flags)
{
	while (is_behind(&run->end) || !stream_send(&run->end.stream, flags, 0))
		if (!turn(run))
			return false;
	return true;
}

static bool put(struct run *run, size_t left)
{
	struct stream *stream = &run->end.stream;

	while (left) {
		size_t length = stream_some_size(stream);

		length = MIN(length, left);
		if (stream->data.held && !is_behind(&run->end)) {
			if (getrandom(stream_payload(stream), length, 0) != (ssize_t)length)
				err(1, "getrandom");
			if (stream_send(stream, 0, length)) {
				left -= length;
				continue;
			}
		}
		if (!turn(run))
			return false;
	}
	return true;
}

/* Stops at the fin too. */
static bool take(struct run *run, size_t total)
{
	const struct stream *stream = &run->end.stream;

	while (stream->received.bytes < total && !stream->fin_received)
		if (!turn(run))
			return false;
	return true;
}

static bool flow(struct run *run)
{
	while (!steps_take_cue(false)) {
		if (!put(run, FLOW_BYTES))
			return false;
		usleep(FLOW_PAUSE_US);
	}
	return true;
}

static bool is_over(const struct stream *stream)
{
	if (stream->ledger)
		return ledger_is_closed(stream->ledger);
	return stream->fin_sent && stream->fin_received;
}

static bool settle(struct run *run)
{
	struct stream *stream = &run->end.stream;

	if (!stream->fin_sent && !send_control(run, fin_flags(&run->end)))
		return false;
	for (;;) {
		/* The last word may be ours, and then there is nothing to wait for. */
		if (stream->heard)
			stream_answer(stream);
		if (is_over(stream))
			return true;
		if (!turn(run))
			return false;
	}
}

static bool has(const struct stream *stream, const uint8_t *message, const char *name)
{
	const struct header *header = (const struct header *)message;

	if (IS("data"))
		return header->kind == KIND_DATA;
	if (IS("fin"))
		return header->flags & FLAG_FIN;
	if (IS("settled") && stream->ledger)
		return ledger_means_settled(stream->ledger, header_count(message));
	errx(2, "cannot miss %s", name);
}

static bool miss(struct run *run, const char *what)
{
	struct rail_end *end = &run->end;

	for (;;) {
		size_t length;
		uint8_t *message = link_receive(&end->link, &length);

		if (message && has(&end->stream, message, what))
			break;
		if (message) {
			stream_take(&end->stream, message, length);
		} else if (end->link.ended) {
			if (!run->listens || !rail_listener_recover())
				return false;
		} else if (!send_again(end)) {
			stream_answer(&end->stream);
			if (!end->link.ended)
				link_wait(&end->link);
		}
	}
	end->deaf = end->link.ended = true;
	return true;
}

/* False if the stream ends first. */
static bool stream_step(struct run *run, const char *name, const char *value)
{
	struct stream *stream = &run->end.stream;

	if (IS("put"))
		return put(run, strtoul(value, NULL, 0));
	if (IS("take"))
		return take(run, strtoul(value, NULL, 0));
	if (IS("drain"))
		return take(run, SIZE_MAX);
	if (IS("ping"))
		return send_control(run, FLAG_PING);
	if (IS("fin"))
		return send_control(run, fin_flags(&run->end));
	if (IS("reset"))
		return send_control(run, FLAG_RESET);
	if (IS("settle"))
		return settle(run);
	if (IS("flow"))
		return flow(run);
	if (IS("miss"))
		return miss(run, value);

	if (IS("skew"))
		run->end.ledger.skew = strtol(value, NULL, 0);
	else if (IS("no-count"))
		stream_send_raw(stream, stream_header(stream, KIND_CONTROL, 0),
				sizeof(struct header));
	else if (IS("disconnect"))
		return !rdma_disconnect(run->end.link.id);
	else if (IS("end"))
		while (stream_listen(stream))
			;
	else
		errx(2, "no step is called %s", name);
	return true;
}

static bool offer(struct hello *hello, const char *name, unsigned long number)
{
	if (IS("order"))
		hello->order = number;
	else if (IS("data"))
		hello->data_credits = number;
	else if (IS("control"))
		hello->control_credits = number;
	else if (IS("sequence"))
		hello->sequence = htole16(number);
	else if (IS("features"))
		hello->features = htole16(number);
	else if (IS("timeout"))
		hello->link_timeout = htole16(number);
	else
		return false;
	return true;
}

static const char *ending(const struct stream *stream)
{
	if (!stream->heard)
		return "unheard";
	if (stream->reset_received || !is_over(stream))
		return "error";
	return stream->ledger ? "settled" : "fin";
}

static void finish(struct run *run)
{
	struct rail_end *end = &run->end;
	struct rdma_cm_id *id = end->link.id;
	struct sockaddr *at = run->listens ? rdma_get_local_addr(id) : rdma_get_peer_addr(id);

	printf("{\"features\": %d, \"links\": %u, \"at\": \"%s\", ",
	       le16toh(end->theirs.features) & FEATURES_OF_RAILS, end->links,
	       address_text(address_of(at)));
	if (run->listens)
		rail_listener_finish();
	printf("\"stopped\": \"%s\", \"end\": \"%s\", ", run->stopped, ending(&end->stream));
	tally_report(&end->stream.sent, &end->stream.received);
	link_close(&end->link);
	free(end->ledger.bytes);
}

void rails_run(struct rdma_cm_id *listener, const char *address, const char *port, char *steps)
{
	struct run run = {
		.end = { .hello = hello_new(), .home = address_parse(address), .port = atoi(port) },
		.listens = listener,
		.stopped = "",
	};
	struct rail_end *end = &run.end;
	struct rail_connector connector = {
		.end = end, .address = address, .port = port, .via = address,
	};

	end->hello.features = htole16(FEATURES_OF_RAILS);
	/* libcrypto's first use is slow, and must not come while the other end waits. */
	rail_proof(&end->ticket, end->home, end->home, 0, PROOF_OF_REQUEST);
	if (listener)
		rail_listener_begin(listener, end);

	for (char *value; (value = strsep(&steps, ","));) {
		const char *name = strsep(&value, "=");

		value = value ?: "";
		if (IS("tell"))
			warnx("cue");
		else if (IS("wait"))
			steps_take_cue(true);
		else if (*run.stopped || offer(&end->hello, name, strtoul(value, NULL, 0)))
			continue;
		else if (listener ? rail_listener_step(name, value) :
				    rail_connector_step(&connector, name, value))
			continue;
		else if (!end->links)
			errx(1, "there is no stream for the step %s", name);
		else if (!stream_step(&run, name, value))
			run.stopped = name;
	}
	if (end->links)
		finish(&run);
}
