// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>
#include <err.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <string.h>

#include "rail_wire.h"

#define TAG { 'r', 'r' }

enum { IPV4_OFFSET = 12 };

static const char tag[2] = TAG;
static const struct address mapped = { { [10] = 0xff, [11] = 0xff } };

struct address address_parse(const char *text)
{
	struct address address = mapped;

	if (inet_pton(AF_INET, text, address.bytes + IPV4_OFFSET) != 1 &&
	    inet_pton(AF_INET6, text, address.bytes) != 1)
		errx(2, "%s is not an address", text);
	return address;
}

struct address address_of(const struct sockaddr *socket)
{
	struct address address = mapped;

	if (socket->sa_family == AF_INET)
		memcpy(address.bytes + IPV4_OFFSET, &((struct sockaddr_in *)socket)->sin_addr,
		       sizeof(struct in_addr));
	else
		memcpy(address.bytes, &((struct sockaddr_in6 *)socket)->sin6_addr, sizeof(address));
	return address;
}

const char *address_text(struct address address)
{
	static char text[INET6_ADDRSTRLEN];

	if (memcmp(address.bytes, mapped.bytes, IPV4_OFFSET))
		return inet_ntop(AF_INET6, address.bytes, text, sizeof(text));
	return inet_ntop(AF_INET, address.bytes + IPV4_OFFSET, text, sizeof(text));
}

bool address_is(struct address address, struct address other)
{
	return !memcmp(&address, &other, sizeof(address));
}

struct rail_head rail_head_new(uint8_t kind, struct address home)
{
	return (struct rail_head){ .tag = TAG, .kind = kind, .home = home };
}

struct private_data rail_encode(const struct rail_head *head, const struct hello *hello)
{
	struct private_data data = { .length = sizeof(*hello) };

	memcpy(data.bytes, hello, sizeof(*hello));
	memcpy(data.bytes, head, sizeof(*head));
	return data;
}

bool rail_parse(struct rail_head *head, struct hello *hello, const struct private_data *data)
{
	struct private_data plain = *data;
	struct base base = hello_new().base;

	memcpy(head, data->bytes, sizeof(*head));
	memcpy(plain.bytes, &base, sizeof(base));
	return hello_parse(hello, plain.bytes, plain.length) &&
	       !memcmp(head->tag, tag, sizeof(tag));
}

uint64_t rail_proof(const struct ticket *ticket, struct address connector, struct address listener,
		    uint32_t number, enum proof_side side)
{
	struct {
		struct address connector, listener;
		uint32_t number;
		uint8_t side;
	} __attribute__((packed)) text = { connector, listener, number, side };
	uint64_t proof;
	size_t size = sizeof(proof);
	/* The rounds are 2 and 4 by default, but the size is 16 bytes. */
	OSSL_PARAM settings[] = { OSSL_PARAM_size_t(OSSL_MAC_PARAM_SIZE, &size), OSSL_PARAM_END };

	if (!EVP_Q_mac(NULL, "SIPHASH", NULL, NULL, settings, ticket->secret,
		       sizeof(ticket->secret), (uint8_t *)&text, sizeof(text), (uint8_t *)&proof,
		       sizeof(proof), NULL))
		errx(1, "libcrypto has no SipHash");
	return proof;
}
