// SPDX-License-Identifier: GPL-2.0
/* The functions that rdmasock exports. */
#include "caller.h"

#include <linux/inet.h>
#include <linux/rdmasock.h>
#include <net/ipv6.h>

/* Nothing connects to these, which are in 198.51.100.0/24. */
static void set_address(struct in6_addr *address, u8 host)
{
	ipv6_addr_set_v4mapped(htonl(0xc6336400 | host), address);
}

static struct rdmasock_peer_config config_for(u8 host)
{
	struct rdmasock_peer_config config;

	rdmasock_peer_defaults(&config);
	set_address(&config.addresses[0], host);
	config.address_count = 1;
	return config;
}

static int add(const char *name, struct rdmasock_peer_config config)
{
	return rdmasock_peer_add(&init_net, name, &config);
}

static int del(const char *name)
{
	return rdmasock_peer_del(&init_net, name);
}

#define add_with(field, value) ({				\
	struct rdmasock_peer_config __config = config_for(1);	\
								\
	__config.field = (value);				\
	add("odd", __config);					\
})

static bool defaults_are_the_documented_ones(struct pair *pair)
{
	struct rdmasock_peer_config config;

	memset(&config, 0xff, sizeof(config));
	rdmasock_peer_defaults(&config);
	ASSERT_EQ(rdmasock_protocol(), pair->connector->sk->sk_protocol);
	ASSERT_EQ(config.address_count, 0);
	ASSERT(ipv6_addr_any(&config.source));
	ASSERT_EQ(config.heartbeat_ms, 500);
	ASSERT_EQ(config.death_ms, 2000);
	ASSERT_EQ(config.connect_ms, 30000);
	ASSERT_EQ(config.backoff_min_ms, 20);
	ASSERT_EQ(config.backoff_max_ms, 1000);
	ASSERT_EQ(config.failback_ms, 0);
	ASSERT_EQ(config.tos, 0);
	return true;
}

static bool a_name_or_first_address_has_one_peer(struct pair *pair)
{
	ASSERT_EQ(del("first"), -ENOENT);
	ASSERT_EQ(add("first", config_for(1)), 0);
	ASSERT_EQ(add("first", config_for(2)), -EEXIST);
	ASSERT_EQ(add("second", config_for(1)), -EEXIST);
	ASSERT_EQ(del("first"), 0);
	ASSERT_EQ(del("first"), -ENOENT);
	ASSERT_EQ(add("second", config_for(1)), 0);
	ASSERT_EQ(del("second"), 0);
	return true;
}

static void ignore(void *context, const struct rdmasock_event *event)
{
}

static bool bad_names_are_refused(struct pair *pair)
{
	char name[RDMASOCK_MAX_NAME_LEN + 2] = {};

	ASSERT_EQ(add("", config_for(1)), -EINVAL);
	ASSERT_EQ(add("two words", config_for(1)), -EINVAL);
	ASSERT_EQ(add("198.51.100.1", config_for(1)), -EINVAL);
	ASSERT_EQ(del("two words"), -ENOENT);
	ASSERT_EQ(PTR_ERR(rdmasock_subscribe(&init_net, "", ignore, NULL)), -EINVAL);
	ASSERT_EQ(PTR_ERR(rdmasock_subscribe(&init_net, "good", NULL, NULL)), -EINVAL);

	memset(name, 'n', RDMASOCK_MAX_NAME_LEN + 1);
	ASSERT_EQ(add(name, config_for(1)), -EINVAL);
	name[RDMASOCK_MAX_NAME_LEN] = '\0';
	ASSERT_EQ(add(name, config_for(1)), 0);
	ASSERT_EQ(del(name), 0);
	return true;
}

static bool bad_addresses_are_refused(struct pair *pair)
{
	struct rdmasock_peer_config config = config_for(1);

	ASSERT_EQ(add_with(address_count, 0), -EINVAL);
	ASSERT_EQ(add_with(address_count, 2), -EINVAL);
	ASSERT_EQ(add_with(addresses[0], in6addr_loopback), -EINVAL);
	ASSERT_EQ(add_with(source, in6addr_loopback), -EINVAL);

	for (int i = 0; i < RDMASOCK_MAX_ADDRESSES; i++)
		set_address(&config.addresses[i], i + 1);
	config.address_count = RDMASOCK_MAX_ADDRESSES + 1;
	ASSERT_EQ(add("odd", config), -EINVAL);
	config.address_count = RDMASOCK_MAX_ADDRESSES;
	ASSERT_EQ(add("odd", config), 0);
	ASSERT_EQ(del("odd"), 0);
	return true;
}

static bool settings_out_of_range_are_refused(struct pair *pair)
{
	ASSERT_EQ(add_with(heartbeat_ms, 49), -ERANGE);
	ASSERT_EQ(add_with(death_ms, 299), -ERANGE);
	ASSERT_EQ(add_with(death_ms, 600001), -ERANGE);
	ASSERT_EQ(add_with(connect_ms, 0), -ERANGE);
	ASSERT_EQ(add_with(backoff_min_ms, 0), -ERANGE);
	ASSERT_EQ(add_with(backoff_max_ms, 19), -ERANGE);
	ASSERT_EQ(add_with(failback_ms, 99), -ERANGE);
	ASSERT_EQ(del("odd"), -ENOENT);
	ASSERT_EQ(add_with(death_ms, 300), 0);
	ASSERT_EQ(del("odd"), 0);
	return true;
}

static void count_ups(void *count, const struct rdmasock_event *event)
{
	if (event->kind == RDMASOCK_EVENT_KIND_UP)
		atomic_inc(count);
}

static bool comes_up(struct pair *pair, atomic_t *count)
{
	ASSERT(pair_establish(pair));
	ASSERT_SOON(atomic_read(count));
	return true;
}

static struct rdmasock_subscription *subscribe(const char *name, atomic_t *count)
{
	return rdmasock_subscribe(&init_net, name, count_ups, count);
}

static void unsubscribe(struct rdmasock_subscription *subscription)
{
	if (!IS_ERR(subscription))
		rdmasock_unsubscribe(subscription);
}

/* An implicit peer comes up only once, so no connect may precede this test. */
static bool events_reach_only_the_peers_present_subscribers(struct pair *pair)
{
	atomic_t present = ATOMIC_INIT(0), ended = ATOMIC_INIT(0), other = ATOMIC_INIT(0);
	struct rdmasock_subscription *to_present, *to_ended, *to_other;
	char name[INET_ADDRSTRLEN];
	bool passed;

	snprintf(name, sizeof(name), "%pI4", &pair->address.sin_addr);
	to_ended = subscribe(name, &ended);
	to_other = subscribe("other", &other);
	to_present = subscribe(name, &present);
	unsubscribe(to_ended);
	passed = comes_up(pair, &present);
	unsubscribe(to_other);
	unsubscribe(to_present);

	ASSERT(!IS_ERR(to_present) && !IS_ERR(to_ended) && !IS_ERR(to_other));
	ASSERT_EQ(atomic_read(&present), 1);
	ASSERT_EQ(atomic_read(&ended), 0);
	ASSERT_EQ(atomic_read(&other), 0);
	return passed;
}

const struct test peer_tests[] = {
	TEST(defaults_are_the_documented_ones),
	TEST(a_name_or_first_address_has_one_peer),
	TEST(bad_names_are_refused),
	TEST(bad_addresses_are_refused),
	TEST(settings_out_of_range_are_refused),
	TEST(events_reach_only_the_peers_present_subscribers),
	{}
};
