// SPDX-License-Identifier: GPL-2.0
/*
 * Both ends of many connections that carry nothing, for meter.c to count.
 */

#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "meter.h"

/* Enough for what a close or a connect leaves to the background. */
#define SETTLE_SECONDS 2
/* Enough for every new link to have had its first check. */
#define IDLE_SECONDS 40
#define WARM_UP 10

static const char usage[] =
	"usage: links PROTOCOL ADDRESS PORT churn COUNT\n"
	"       links PROTOCOL ADDRESS PORT hold COUNT SECONDS\n"
	"churn connects and closes COUNT times. hold keeps COUNT connections idle.";

static struct sockaddr_in address = { .sin_family = AF_INET };
static int protocol, listener;
static bool holding;

static int check(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static void await_close(int fd)
{
	char byte;

	if (check(read(fd, &byte, 1), "read"))
		errx(1, "a byte came");
	close(fd);
}

static void *serve(void *)
{
	for (;;) {
		int fd = check(accept(listener, NULL, NULL), "accept");

		if (!holding)
			await_close(fd);
	}
	return NULL;
}

static void connect_many(int count)
{
	while (count--) {
		int fd = check(socket(AF_INET, SOCK_STREAM, protocol), "socket");

		check(connect(fd, (struct sockaddr *)&address, sizeof(address)), "connect");
		if (!holding)
			close(fd);
	}
	sleep(holding ? IDLE_SECONDS : SETTLE_SECONDS);
}

int main(int argc, char **argv)
{
	pthread_t server;

	holding = argc == 7 && !strcmp(argv[4], "hold");
	if (!holding && (argc != 6 || strcmp(argv[4], "churn")))
		errx(2, "%s", usage);
	if (inet_pton(AF_INET, argv[2], &address.sin_addr) != 1)
		errx(2, "%s", usage);
	protocol = atoi(argv[1]);
	address.sin_port = htons(atoi(argv[3]));

	listener = check(socket(AF_INET, SOCK_STREAM, protocol), "socket");
	check(bind(listener, (struct sockaddr *)&address, sizeof(address)), "bind");
	check(listen(listener, SOMAXCONN), "listen");
	if (pthread_create(&server, NULL, serve, NULL))
		errx(1, "cannot start a thread");

	connect_many(holding ? atoi(argv[5]) : WARM_UP);
	meter(METER_START);
	if (holding)
		sleep(atoi(argv[6]));
	else
		connect_many(atoi(argv[5]));
	meter(METER_STOP);
	return 0;
}
