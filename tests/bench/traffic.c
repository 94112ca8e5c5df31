// SPDX-License-Identifier: GPL-2.0
/*
 * The same traffic over any stream socket. Both ends are given the same options.
 *
 * Each stream has a thread, which sends its blocks in two batches: one to warm
 * up, and one that is timed. A batch ends when the server has read all of it.
 */

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <rdma/rsocket.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <time.h>
#include <unistd.h>

#include "meter.h"

#define MAX_STREAMS 64
#define MAX_OPTIONS 8
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

static const char usage[] =
	"usage: traffic [OPTION...] serve|send ADDRESS PORT\n"
	"  -p PROTOCOL    the number for socket(), or \"rsockets\"\n"
	"  -s BYTES       the size of a block (1 MiB)\n"
	"  -n COUNT       the blocks that each stream sends while timed (1)\n"
	"  -w COUNT       the blocks that it sends before that (0)\n"
	"  -c STREAMS     (1)\n"
	"  -e             wait for each block's echo\n"
	"  -f             send with sendfile(), from a file in memory\n"
	"  -t             discard with MSG_TRUNC, which shows what the reader's copy costs\n"
	"  -o NAME=VALUE  a socket option\n"
	"The sender prints the timed seconds, or with -e the median round trip's.";

/* glibc's prototypes take unions of addresses, which rsockets' do not. */
struct calls {
	typeof(rsocket) *socket;
	typeof(rsetsockopt) *setsockopt;
	int (*bind)(int fd, __CONST_SOCKADDR_ARG address, socklen_t size);
	typeof(rlisten) *listen;
	int (*accept)(int fd, __SOCKADDR_ARG address, socklen_t *size);
	int (*connect)(int fd, __CONST_SOCKADDR_ARG address, socklen_t size);
	typeof(rsend) *send;
	typeof(rrecv) *recv;
	typeof(rclose) *close;
};

static const struct calls kernel = {
	socket, setsockopt, bind, listen, accept, connect, send, recv, close,
};

static const struct calls rsockets = {
	rsocket, rsetsockopt, rbind, rlisten, raccept, rconnect, rsend, rrecv, rclose,
};

struct sockopt {
	const char *text;
	int level, name, value;
};

#define SOCKOPT(level, name) { #name, level, name, 0 }

static const struct sockopt known_options[] = {
	SOCKOPT(SOL_SOCKET, SO_SNDBUF),
	SOCKOPT(SOL_SOCKET, SO_RCVBUF),
	SOCKOPT(SOL_SOCKET, SO_BUSY_POLL),
	SOCKOPT(IPPROTO_TCP, TCP_NODELAY),
	SOCKOPT(SOL_RDMA, RDMA_SQSIZE),
	SOCKOPT(SOL_RDMA, RDMA_RQSIZE),
	SOCKOPT(SOL_RDMA, RDMA_INLINE),
};

struct stream {
	pthread_t thread;
	int fd;
	char *inbox;
	double start, end;
};

static const struct calls *calls = &kernel;
static struct sockopt options[MAX_OPTIONS];
static int option_count, protocol, read_flags = MSG_WAITALL;
static size_t size = 1 << 20, count = 1, warm_up, stream_count = 1;
static bool serving, echo, from_file;

static int file;
static char *block;
static double *trips;
static pthread_barrier_t warm;

static long check(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static void put(int fd, const char *data, size_t length)
{
	for (size_t done = 0; done < length;)
		done += check(calls->send(fd, data + done, length - done, 0), "send");
}

static void get(int fd, char *data, size_t length)
{
	for (size_t done = 0, got; done < length; done += got) {
		got = check(calls->recv(fd, data + done, length - done, read_flags), "recv");
		if (!got)
			errx(1, "the stream ended early");
	}
}

static void put_block(int fd)
{
	if (!from_file)
		put(fd, block, size);
	else
		for (off_t done = 0; (size_t)done < size;)
			check(sendfile(fd, file, &done, size - done), "sendfile");
}

static void serve_batch(struct stream *stream, size_t blocks)
{
	for (size_t i = 0; i < blocks; i++) {
		get(stream->fd, stream->inbox, size);
		if (echo)
			put(stream->fd, stream->inbox, size);
	}
	if (blocks && !echo)
		put(stream->fd, block, 1);
}

static void send_batch(struct stream *stream, size_t blocks)
{
	stream->start = stream->end = now();
	for (size_t i = 0; i < blocks; i++) {
		double sent = stream->end;

		put_block(stream->fd);
		if (echo) {
			get(stream->fd, stream->inbox, size);
			stream->end = now();
			trips[i] = stream->end - sent;
		}
	}
	if (blocks && !echo) {
		get(stream->fd, stream->inbox, 1);
		stream->end = now();
	}
}

static void *run(void *argument)
{
	struct stream *stream = argument;

	if (serving) {
		serve_batch(stream, warm_up);
		serve_batch(stream, count);
	} else {
		send_batch(stream, warm_up);
		if (pthread_barrier_wait(&warm) == PTHREAD_BARRIER_SERIAL_THREAD)
			meter(METER_START);
		send_batch(stream, count);
	}
	return NULL;
}

static void *allocate(size_t length)
{
	void *memory = malloc(length);

	if (!memory)
		err(1, "malloc");
	/* Takes the page faults now. */
	return memset(memory, 1, length);
}

/* Its bytes do not repeat at any power of two, so that a misplaced page shows. */
static void make_block(void)
{
	block = allocate(size);
	for (size_t i = 0; i < size && i < 251; i++)
		block[i] = i;
	for (size_t done = 251; done < size; done *= 2)
		memcpy(block + done, block, done < size - done ? done : size - done);
	if (from_file) {
		file = check(memfd_create("block", 0), "memfd_create");
		if (write(file, block, size) != (ssize_t)size)
			err(1, "write");
	}
}

static int open_socket(void)
{
	int fd = check(calls->socket(AF_INET, SOCK_STREAM, protocol), "socket");

	for (struct sockopt *it = options; it < options + option_count; it++)
		check(calls->setsockopt(fd, it->level, it->name, &it->value, sizeof(int)),
		      it->text);
	return fd;
}

static void open_streams(struct stream *streams, const struct sockaddr *address)
{
	const socklen_t length = sizeof(struct sockaddr_in);
	int listener = -1;

	if (serving) {
		listener = open_socket();
		check(calls->bind(listener, address, length), "bind");
		check(calls->listen(listener, MAX_STREAMS), "listen");
		puts("listening");
		fflush(stdout);
	}
	for (struct stream *it = streams; it < streams + stream_count; it++) {
		if (serving) {
			it->fd = check(calls->accept(listener, NULL, NULL), "accept");
		} else {
			it->fd = open_socket();
			check(calls->connect(it->fd, address, length), "connect");
		}
	}
}

static int compare(const void *one, const void *other)
{
	const double *a = one, *b = other;

	return (*a > *b) - (*a < *b);
}

static double seconds(const struct stream *streams)
{
	double start = streams->start, end = streams->end;

	if (echo) {
		qsort(trips, count, sizeof(*trips), compare);
		return trips[count / 2];
	}
	for (const struct stream *it = streams; it < streams + stream_count; it++) {
		start = it->start < start ? it->start : start;
		end = it->end > end ? it->end : end;
	}
	return end - start;
}

static size_t number(const char *text, size_t least, size_t most)
{
	char *end;
	size_t value = strtoul(text, &end, 10);

	if (end == text || *end || value < least || value > most)
		errx(2, "%s is not a number from %zu to %zu", text, least, most);
	return value;
}

static void add_option(char *text)
{
	const char *name = strsep(&text, "=");

	for (size_t i = 0; i < ARRAY_SIZE(known_options); i++) {
		if (strcmp(name, known_options[i].text) || !text || option_count == MAX_OPTIONS)
			continue;
		options[option_count] = known_options[i];
		options[option_count++].value = number(text, 0, INT32_MAX);
		return;
	}
	errx(2, "cannot set %s", name);
}

static void parse(int argc, char **argv, struct sockaddr_in *address)
{
	for (int letter; (letter = getopt(argc, argv, "p:s:n:w:c:efto:")) != -1;) {
		switch (letter) {
		case 'p':
			if (strcmp(optarg, "rsockets"))
				protocol = number(optarg, 0, UINT16_MAX);
			else
				calls = &rsockets;
			break;
		case 's':
			size = number(optarg, 1, INT32_MAX);
			break;
		case 'n':
			count = number(optarg, 1, INT32_MAX);
			break;
		case 'w':
			warm_up = number(optarg, 0, INT32_MAX);
			break;
		case 'c':
			stream_count = number(optarg, 1, MAX_STREAMS);
			break;
		case 'e':
			echo = true;
			break;
		case 'f':
			from_file = true;
			break;
		case 't':
			read_flags |= MSG_TRUNC;
			break;
		case 'o':
			add_option(optarg);
			break;
		default:
			errx(2, "%s", usage);
		}
	}
	argv += optind;
	if (argc - optind != 3 || (strcmp(argv[0], "serve") && strcmp(argv[0], "send")) ||
	    inet_pton(AF_INET, argv[1], &address->sin_addr) != 1)
		errx(2, "%s", usage);
	if (echo && stream_count > 1)
		errx(2, "-e takes one stream");
	if (from_file && calls == &rsockets)
		errx(2, "rsockets has no sendfile()");
	serving = !strcmp(argv[0], "serve");
	address->sin_port = htons(number(argv[2], 1, UINT16_MAX));
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct stream streams[MAX_STREAMS], *it;

	parse(argc, argv, &address);
	make_block();
	if (echo)
		trips = allocate((count + warm_up) * sizeof(*trips));
	for (it = streams; it < streams + stream_count; it++)
		it->inbox = allocate(serving || echo ? size : 1);
	pthread_barrier_init(&warm, NULL, stream_count);

	open_streams(streams, (struct sockaddr *)&address);
	for (it = streams; it < streams + stream_count; it++)
		if (pthread_create(&it->thread, NULL, run, it))
			errx(1, "cannot start a thread");
	for (it = streams; it < streams + stream_count; it++)
		pthread_join(it->thread, NULL);
	if (!serving)
		meter(METER_STOP);

	for (it = streams; it < streams + stream_count; it++) {
		/* The server stays until the end, so that its exit slows no stream. */
		if (serving && calls->recv(it->fd, it->inbox, 1, 0) > 0)
			errx(1, "the stream is too long");
		if ((serving || echo) && !(read_flags & MSG_TRUNC) && memcmp(it->inbox, block, size))
			errx(1, "the last block arrived changed");
		calls->close(it->fd);
	}
	if (!serving)
		printf("%.9f\n", seconds(streams));
	return 0;
}
