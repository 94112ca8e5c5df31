// SPDX-License-Identifier: GPL-2.0
/* The kinds of buffer that kernel callers pass. */
#include "caller.h"

#include <linux/bvec.h>
#include <linux/vmalloc.h>

#define PAGES	(BULK / PAGE_SIZE)

static bool kvecs_of_uneven_and_empty_segments(struct pair *pair)
{
	struct kvec out[] = {
		{ pair->out, 1 },
		{ NULL, 0 },
		{ pair->out + 1, 70000 },
		{ pair->out + 70001, BULK - 70001 },
	};
	/* Out of order, so that a copy which overruns its segment shows. */
	struct kvec in[] = {
		{ pair->in + BULK - 4097, 4097 },
		{ NULL, 0 },
		{ pair->in, BULK - 4097 },
	};
	struct msghdr from = {}, to = {};

	ASSERT(pair_establish(pair));
	iov_iter_kvec(&from.msg_iter, ITER_SOURCE, out, ARRAY_SIZE(out), BULK);
	iov_iter_kvec(&to.msg_iter, ITER_DEST, in, ARRAY_SIZE(in), BULK);
	ASSERT(pair_move(pair, &from, &to));
	ASSERT_EQ(memcmp(in[0].iov_base, pair->out, 4097), 0);
	ASSERT_EQ(memcmp(in[2].iov_base, pair->out + 4097, BULK - 4097), 0);
	return true;
}

/* Describes @buffer, but for @head bytes at its start and @tail at its end. */
static void describe(struct iov_iter *iter, int direction, struct bio_vec *vecs,
		     u8 *buffer, size_t head, size_t tail)
{
	for (int i = 0; i < PAGES; i++)
		bvec_set_page(&vecs[i], vmalloc_to_page(buffer + i * PAGE_SIZE),
			      PAGE_SIZE, 0);
	vecs[0].bv_offset = head;
	vecs[0].bv_len -= head;
	iov_iter_bvec(iter, direction, vecs, PAGES, BULK - head - tail);
}

static bool move_pages(struct pair *pair, int flags)
{
	static struct bio_vec out[PAGES], in[PAGES];
	struct msghdr from = { .msg_flags = flags }, to = {};

	ASSERT(pair_establish(pair));
	describe(&from.msg_iter, ITER_SOURCE, out, pair->out, 100, 900);
	describe(&to.msg_iter, ITER_DEST, in, pair->in, 333, 667);
	ASSERT(pair_move(pair, &from, &to));
	ASSERT_EQ(memcmp(pair->in + 333, pair->out + 100, BULK - 1000), 0);
	ASSERT(mem_is_zero(pair->in, 333));
	ASSERT(mem_is_zero(pair->in + BULK - 667, 667));
	for (int i = 0; i < PAGES; i++)
		ASSERT_SOON(page_count(out[i].bv_page) == 1);
	return true;
}

static bool bvecs_with_offsets(struct pair *pair)
{
	return move_pages(pair, 0);
}

static bool spliced_pages_arrive_and_are_let_go(struct pair *pair)
{
	return move_pages(pair, MSG_SPLICE_PAGES);
}

/* As nvme-tcp sends: a header with MSG_MORE, then one segment of many pages. */
static bool spliced_folio_may_be_put_once_sent(struct pair *pair)
{
	const size_t header = 24, size = 2 * PAGE_SIZE;
	struct msghdr msg = { .msg_flags = MSG_SPLICE_PAGES };
	struct folio *folio;
	struct bio_vec vec;
	int sent;

	ASSERT(pair_establish(pair));
	ASSERT_EQ(send_bytes(pair->connector, pair->out, header, MSG_MORE), header);
	folio = folio_alloc(GFP_KERNEL, 2);
	ASSERT(folio);
	memcpy(folio_address(folio) + 123, pair->out + header, size);
	vec = (struct bio_vec){ .bv_page = &folio->page, .bv_len = size, .bv_offset = 123 };
	iov_iter_bvec(&msg.msg_iter, ITER_SOURCE, &vec, 1, size);
	sent = sock_sendmsg(pair->connector, &msg);
	folio_put(folio);
	ASSERT_EQ(sent, size);
	ASSERT_EQ(receive_bytes(pair->acceptor, pair->in, header + size, MSG_WAITALL),
		  header + size);
	ASSERT_EQ(memcmp(pair->in, pair->out, header + size), 0);
	return true;
}

/* Nothing reads, so the last page stays in the send queue. */
static bool spliced_pages_are_held_and_not_copied_until_the_link_ends(struct pair *pair)
{
	struct msghdr msg = { .msg_flags = MSG_SPLICE_PAGES };
	static struct bio_vec vecs[PAGES];

	ASSERT(pair_establish(pair));
	describe(&msg.msg_iter, ITER_SOURCE, vecs, pair->out, 0, 0);
	ASSERT_EQ(sock_sendmsg(pair->connector, &msg), BULK);
	ASSERT_EQ(page_count(vecs[PAGES - 1].bv_page), 2);
	pair_reset(pair);
	for (int i = 0; i < PAGES; i++)
		ASSERT_SOON(page_count(vecs[i].bv_page) == 1);
	return true;
}

/* A reference would not keep these from being freed and used again. */
static bool spliced_slab_is_copied(struct pair *pair)
{
	struct msghdr msg = { .msg_flags = MSG_SPLICE_PAGES };
	struct bio_vec vec = { .bv_len = SZ_8K };
	void *slab;
	int sent;

	ASSERT(pair_establish(pair));
	/* These come first, and fill the window. */
	ASSERT_EQ(send_bytes(pair->connector, pair->out, BULK, 0), BULK);
	slab = kmemdup(pair->out, SZ_8K, GFP_KERNEL);
	ASSERT(slab);
	vec.bv_page = virt_to_page(slab);
	vec.bv_offset = offset_in_page(slab);
	iov_iter_bvec(&msg.msg_iter, ITER_SOURCE, &vec, 1, SZ_8K);
	sent = sock_sendmsg(pair->connector, &msg);
	kfree_sensitive(slab);
	ASSERT_EQ(sent, SZ_8K);
	ASSERT_EQ(receive_bytes(pair->acceptor, pair->in, BULK, MSG_WAITALL), BULK);
	ASSERT_EQ(receive_bytes(pair->acceptor, pair->in, SZ_8K, MSG_WAITALL), SZ_8K);
	ASSERT_EQ(memcmp(pair->in, pair->out, SZ_8K), 0);
	return true;
}

const struct test iterator_tests[] = {
	TEST(kvecs_of_uneven_and_empty_segments),
	TEST(bvecs_with_offsets),
	TEST(spliced_pages_arrive_and_are_let_go),
	TEST(spliced_folio_may_be_put_once_sent),
	{}
};

/* TCP may copy any page, and warns of slab. */
const struct test loan_tests[] = {
	TEST(spliced_pages_are_held_and_not_copied_until_the_link_ends),
	TEST(spliced_slab_is_copied),
	{}
};
