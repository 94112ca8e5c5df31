// SPDX-License-Identifier: GPL-2.0
/* find-port ADDRESS: prints the RDMA device and port that serve a local IPv4 address. */

#include <arpa/inet.h>
#include <err.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct rdma_cm_id *id;

	if (argc != 2 || inet_pton(AF_INET, argv[1], &address.sin_addr) != 1)
		errx(2, "usage: find-port IPV4-ADDRESS");
	if (rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) ||
	    rdma_bind_addr(id, (struct sockaddr *)&address) || !id->verbs)
		errx(1, "no RDMA device of this host has the address %s", argv[1]);
	printf("%s %u\n", ibv_get_device_name(id->verbs->device), id->port_num);
	return 0;
}
