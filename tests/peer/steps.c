// SPDX-License-Identifier: GPL-2.0
#include <endian.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "steps.h"

#define IS(text) (!strcmp(name, text))

static sigset_t cues;

void steps_expect_cues(void)
{
	sigemptyset(&cues);
	sigaddset(&cues, SIGRTMIN);
	sigprocmask(SIG_BLOCK, &cues, NULL);
}

bool steps_take_cue(bool patient)
{
	if (patient)
		return !sigwait(&cues, &(int){ 0 });
	return sigtimedwait(&cues, NULL, &(struct timespec){}) > 0;
}

static uint8_t *allocate(size_t size)
{
	uint8_t *bytes = malloc(size);

	if (!bytes)
		err(1, "malloc");
	return bytes;
}

static bool send_random(struct channel *channel, const char *amount)
{
	size_t count, size;
	bool up = true;
	uint8_t *bytes;

	if (sscanf(amount, "%zux%zu", &count, &size) != 2)
		errx(2, "cannot send %s", amount);
	bytes = allocate(size);
	while (up && count--) {
		if (getrandom(bytes, size, 0) != (ssize_t)size)
			err(1, "getrandom");
		up = channel_send(channel, bytes, size);
	}
	free(bytes);
	return up;
}

static bool echo(struct channel *channel)
{
	uint32_t header, size;
	uint8_t *request;
	bool up;

	if (!channel_take(channel, (uint8_t *)&header, sizeof(header)))
		return false;
	size = le32toh(header);
	if (size < sizeof(header))
		errx(1, "the other end sent a request of %u bytes", size);
	request = allocate(size);
	up = channel_take(channel, mempcpy(request, &header, sizeof(header)),
			  size - sizeof(header)) && channel_send(channel, request, size);
	free(request);
	return up;
}

static bool repeat(bool (*action)(struct channel *), struct channel *channel, size_t count)
{
	while (count--)
		if (!action(channel))
			return false;
	return true;
}

static bool reach(struct session *session, enum ibv_wr_opcode opcode, struct region region,
		  int offset, size_t length)
{
	struct link *link = session->channel.link;

	memset(link->outgoing, 'X', length);
	session->completion = link_access(link, opcode, region.address + offset, region.key, length);
	if (session->completion == IBV_WC_SUCCESS)
		return true;
	for (size_t i = 0; i < length; i++)
		if (link->outgoing[i] != 'X')
			errx(1, "a READ that failed has brought something");
	return false;
}

static bool probe(struct session *session)
{
	static const uint8_t zeros[LINK_REGION_SIZE];

	if (!reach(session, IBV_WR_RDMA_READ, session->region, 0, sizeof(zeros)))
		return false;
	if (memcmp(session->channel.link->outgoing, zeros, sizeof(zeros)))
		errx(1, "the other end's region holds something");
	return true;
}

static void trespass(struct session *session, const char *name)
{
	if (IS("read-a-byte-more"))
		reach(session, IBV_WR_RDMA_READ, session->region, 0, LINK_REGION_SIZE + 1);
	else if (IS("read-after"))
		reach(session, IBV_WR_RDMA_READ, session->region, LINK_REGION_SIZE, 1);
	else if (IS("read-before"))
		reach(session, IBV_WR_RDMA_READ, session->region, -1, 1);
	else if (IS("read-earlier"))
		reach(session, IBV_WR_RDMA_READ, session->earlier_region, 0, LINK_REGION_SIZE);
	else if (IS("write"))
		reach(session, IBV_WR_RDMA_WRITE, session->region, 0, LINK_REGION_SIZE);
	else
		errx(2, "no access is called %s", name);
}

static void force(struct link *link, size_t size)
{
	if (size > link->send_size)
		errx(2, "cannot force %zu bytes", size);
	memset(link->outgoing, 'X', size);
	link_send(link, size);
}

static bool step(struct session *session, const char *name, const char *value)
{
	struct channel *channel = &session->channel;
	size_t number = strtoul(value, NULL, 0);

	if (IS("send"))
		return send_random(channel, value);
	if (IS("take"))
		return channel_take(channel, NULL, number);
	if (IS("echo"))
		return repeat(echo, channel, number);
	if (IS("grab"))
		return repeat(channel_grab, channel, number);
	if (IS("probe"))
		return probe(session);

	if (IS("end"))
		channel_take(channel, NULL, SIZE_MAX);
	else if (IS("keep"))
		session->keep = true;
	else if (IS("force"))
		force(channel->link, number);
	else if (IS("access"))
		trespass(session, value);
	else if (IS("halt"))
		link_halt(channel->link);
	else if (IS("withdraw"))
		link_withdraw_region(channel->link);
	else
		errx(2, "no step is called %s", name);
	return true;
}

const char *steps_run(struct session *session, char *steps)
{
	const char *stopped = "";

	/* Cues pass even after a stop, so that the later plans stay in step. */
	for (char *value; (value = strsep(&steps, ","));) {
		const char *name = strsep(&value, "=");

		if (IS("tell"))
			warnx("cue");
		else if (IS("wait"))
			steps_take_cue(true);
		else if (!*stopped && !step(session, name, value ?: ""))
			stopped = name;
	}
	return stopped;
}
