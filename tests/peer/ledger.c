// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "ledger.h"

size_t ledger_send(struct ledger *ledger, const uint8_t *bytes, size_t length, bool fin)
{
	size_t resent = MIN(length, ledger->length - ledger->position);

	ledger->position += length;
	ledger->fin_sent |= fin;
	if (resent < length) {
		ledger->bytes = realloc(ledger->bytes, ledger->position);
		if (!ledger->bytes)
			err(1, "realloc");
		memcpy(ledger->bytes + ledger->length, bytes + resent, length - resent);
		ledger->length = ledger->position;
	}
	return resent;
}

void ledger_receive(struct ledger *ledger, size_t length, bool fin)
{
	ledger->received += length;
	ledger->fin_received |= fin;
}

static uint64_t our_count(const struct ledger *ledger)
{
	return ledger->received + ledger->fin_received + ledger_is_settled(ledger);
}

uint64_t ledger_tell(struct ledger *ledger)
{
	ledger->told = our_count(ledger);
	return ledger->told + ledger->skew;
}

const char *ledger_hear(struct ledger *ledger, uint64_t count)
{
	bool may_be_settled = ledger->fin_sent && ledger->told > ledger->received;

	if (count < ledger->heard)
		return "a count that is less than the one before";
	if (count > ledger->position + ledger->fin_sent + may_be_settled)
		return "a count that covers what has not been sent";
	ledger->heard = count;
	if (ledger->relinked && count <= ledger->position) {
		ledger->position = count;
		ledger->fin_sent = false;
	}
	ledger->relinked = false;
	return NULL;
}

bool ledger_is_settled(const struct ledger *ledger)
{
	return ledger->fin_received && ledger->heard > ledger->length;
}

bool ledger_has_news(const struct ledger *ledger)
{
	return ledger_is_settled(ledger) && ledger->told < our_count(ledger);
}

bool ledger_means_settled(const struct ledger *ledger, uint64_t count)
{
	return count == ledger->length + 2;
}

bool ledger_is_closed(const struct ledger *ledger)
{
	return ledger_means_settled(ledger, ledger->heard) && ledger_is_settled(ledger) &&
	       !ledger_has_news(ledger);
}
