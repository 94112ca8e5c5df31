/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * rdmasock: stream sockets over RDMA that fail over.
 *
 * Documentation/netlink/specs/rdmasock.yaml describes the netlink family.
 * Numbers are never reused: new values go at the end of their enum.
 */
#ifndef _UAPI_LINUX_RDMASOCK_H
#define _UAPI_LINUX_RDMASOCK_H

/* The default. RDMASOCK_CMD_INFO_GET reports the number in use. */
#define IPPROTO_RDMASOCK		259

/* Socket options, each an int. The level does not follow the protocol number. */
#define SOL_RDMASOCK			259
#define RDMASOCK_DIALECT		1	/* enum rdmasock_dialect */
#define RDMASOCK_BUFFERS		2	/* BeeGFS's N; 0 for the peer's */
#define RDMASOCK_BUFFER_SIZE		3	/* BeeGFS's B; 0 for the peer's */

#define RDMASOCK_FAMILY_NAME		"rdmasock"
#define RDMASOCK_FAMILY_VERSION		1
#define RDMASOCK_MCGRP_EVENTS		"events"

/* A ping of this port finds whether a node has rdmasock, and has it take checkups for 2 s. */
#define RDMASOCK_KNOCK_PORT		257

#define RDMASOCK_MAX_NAME_LEN		63
#define RDMASOCK_MAX_ADDRESSES		8
#define RDMASOCK_MAX_RAILS		8	/* interfaces in a peer's list */

/* The named rules of a namespace; the ranges of ports, and the networks, of each kind of rule. */
#define RDMASOCK_MAX_RULES		256
#define RDMASOCK_MAX_SELECTORS		64
#define RDMASOCK_MAX_RUN_SELECTORS	4096

enum rdmasock_peer_state {
	RDMASOCK_PEER_STATE_UNKNOWN,
	RDMASOCK_PEER_STATE_UP,
	RDMASOCK_PEER_STATE_DOWN,
	RDMASOCK_PEER_STATE_ABORTED,
};

enum rdmasock_socket_state {
	RDMASOCK_SOCKET_STATE_IDLE,
	RDMASOCK_SOCKET_STATE_LISTENING,
	RDMASOCK_SOCKET_STATE_BACKOFF,
	RDMASOCK_SOCKET_STATE_RESOLVING_ADDR,
	RDMASOCK_SOCKET_STATE_RESOLVING_ROUTE,
	RDMASOCK_SOCKET_STATE_CONNECTING,
	RDMASOCK_SOCKET_STATE_ACCEPTING,
	RDMASOCK_SOCKET_STATE_ESTABLISHED,
	RDMASOCK_SOCKET_STATE_CLOSING,
	RDMASOCK_SOCKET_STATE_TEARING_DOWN,
	RDMASOCK_SOCKET_STATE_CLOSED,
	RDMASOCK_SOCKET_STATE_RESUMING,	/* its link has failed; it waits for another */
};

enum rdmasock_dialect {
	RDMASOCK_DIALECT_NATIVE,
	RDMASOCK_DIALECT_BEEGFS,
	RDMASOCK_DIALECT_AUTO,		/* as a setting: whichever both ends speak */
};

/* Which local ports a peer's links use. */
enum rdmasock_rails {
	RDMASOCK_RAILS_AUTO,		/* all that have a path which answers */
	RDMASOCK_RAILS_OFF,		/* only that of the route; no stream resumes */
	RDMASOCK_RAILS_LISTED,		/* those of RDMASOCK_A_PEER_RAIL */
};

enum rdmasock_cause_kind {
	RDMASOCK_CAUSE_KIND_NONE,
	RDMASOCK_CAUSE_KIND_CM_EVENT,	/* see the event and its status */
	RDMASOCK_CAUSE_KIND_COMPLETION,	/* see the completion's status */
	RDMASOCK_CAUSE_KIND_HEARTBEAT,	/* the server fell silent */
	RDMASOCK_CAUSE_KIND_NEIGHBOUR,	/* its hardware address changed */
	RDMASOCK_CAUSE_KIND_REPLACED,	/* another server has its address */
	RDMASOCK_CAUSE_KIND_STALLED,	/* one link made no progress */
	RDMASOCK_CAUSE_KIND_TIMEOUT,	/* a connect got no answer */
	RDMASOCK_CAUSE_KIND_REFUSED,	/* nothing listens */
	RDMASOCK_CAUSE_KIND_BUSY,	/* the listener's backlog is full */
	RDMASOCK_CAUSE_KIND_RESET,	/* one end reset the connection */
	RDMASOCK_CAUSE_KIND_PROTOCOL,	/* the other end broke the wire format */
	RDMASOCK_CAUSE_KIND_LOCAL,	/* this node failed; see the errno */
	RDMASOCK_CAUSE_KIND_FAILOVER,	/* RDMASOCK_CMD_PEER_FAILOVER */
	RDMASOCK_CAUSE_KIND_ABORT,	/* RDMASOCK_CMD_PEER_ABORT */
};

enum rdmasock_event_kind {
	RDMASOCK_EVENT_KIND_DOWN,	/* the server is lost */
	RDMASOCK_EVENT_KIND_TORN_DOWN,	/* the last of its links is destroyed */
	RDMASOCK_EVENT_KIND_UP,		/* a connect reached it */
	RDMASOCK_EVENT_KIND_ABORTED,
	RDMASOCK_EVENT_KIND_RESUMED,
	RDMASOCK_EVENT_KIND_FAILBACK,	/* new connects use the first address */
	RDMASOCK_EVENT_KIND_CARRIED,	/* TCP connections to it are carried */
	RDMASOCK_EVENT_KIND_ON_TCP,	/* they stay on TCP; see the reason */
	RDMASOCK_EVENT_KIND_SWITCHED,	/* new connects use this address, with no outage */
	RDMASOCK_EVENT_KIND_ADDRESS_LOST, /* one with links that is not the current one */
	RDMASOCK_EVENT_KIND_CLIENT_LOST, /* a node that was connected to this one */
	RDMASOCK_EVENT_KIND_DRAINING,	/* connects wait for the address's next holder */
	RDMASOCK_EVENT_KIND_DRAIN_ENDED,
	RDMASOCK_EVENT_KIND_PATH_DOWN,	/* one path to the server has failed */
	RDMASOCK_EVENT_KIND_PATH_UP,	/* it answers again */
};

/* Why a listener turned a request away. */
enum rdmasock_rejection {
	RDMASOCK_REJECTION_FORBIDDEN,	/* by the allow-list */
	RDMASOCK_REJECTION_DIALECT,
	RDMASOCK_REJECTION_BACKLOG,
	RDMASOCK_REJECTION_MEMORY,
	RDMASOCK_REJECTION_ABSENT,	/* this node lacks the address that it was for */
	RDMASOCK_REJECTION_DRAINING,	/* that address is drained */
};

/* Why a listener would turn the next one away. */
enum rdmasock_shortage {
	RDMASOCK_SHORTAGE_USER_MEMORY,
	RDMASOCK_SHORTAGE_LISTENER_MEMORY,
	RDMASOCK_SHORTAGE_BACKLOG,
};

enum rdmasock_transport {
	RDMASOCK_TRANSPORT_RDMA,
	RDMASOCK_TRANSPORT_TCP,
};

/* Why a connection that a rule matches is on TCP. */
enum rdmasock_reason {
	RDMASOCK_REASON_CONNECTING,	/* TCP's handshake has not ended */
	RDMASOCK_REASON_NEW,		/* it may end within moments */
	RDMASOCK_REASON_LINKING,	/* its link is being made */
	RDMASOCK_REASON_UNCLAIMED,	/* its client has not asked for a link */
	RDMASOCK_REASON_LOCAL,		/* a loopback address */
	RDMASOCK_REASON_SIGNED,		/* TCP-MD5 or TCP-AO */
	RDMASOCK_REASON_IPSEC,
	RDMASOCK_REASON_TRANSLATED,	/* by NAT */
	RDMASOCK_REASON_TUNNELLED,	/* or routed past the RDMA interface */
	RDMASOCK_REASON_IP_OPTIONS,	/* such as a security label */
	RDMASOCK_REASON_OFFLOADED,	/* the adapter encrypts it */
	RDMASOCK_REASON_OLDER,		/* than its rule, which is for BeeGFS's dialect */
	RDMASOCK_REASON_NO_DEVICE,	/* no RDMA device here serves its route */
	RDMASOCK_REASON_UNREACHABLE,	/* the server does not answer over RDMA */
	RDMASOCK_REASON_REFUSED,	/* the server has no rdmasock, or no rule */
	RDMASOCK_REASON_NO_LISTENER,	/* the port does not take BeeGFS's dialect */
	RDMASOCK_REASON_UNMATCHED,	/* the server will not carry this one */
	RDMASOCK_REASON_NO_MEMORY,
	RDMASOCK_REASON_RELEASED,	/* the other end went back to TCP */
	RDMASOCK_REASON_LINK_FAILED,
	RDMASOCK_REASON_ABORTED,	/* RDMASOCK_CMD_PEER_ABORT */
	RDMASOCK_REASON_RESETTING,	/* its link is lost, and it will be reset */
	RDMASOCK_REASON_ENDED,		/* it has closed, or its rule has gone */
};

enum {
	RDMASOCK_A_CAUSE_KIND = 1,	/* u32, enum rdmasock_cause_kind */
	RDMASOCK_A_CAUSE_CM_EVENT,	/* u32, enum rdma_cm_event_type */
	RDMASOCK_A_CAUSE_CM_STATUS,	/* s32 */
	RDMASOCK_A_CAUSE_WC_STATUS,	/* u32, enum ib_wc_status */
	RDMASOCK_A_CAUSE_ERRNO,		/* u32, what callers get */
	RDMASOCK_A_CAUSE_TEXT,		/* string */

	__RDMASOCK_A_CAUSE_MAX,
	RDMASOCK_A_CAUSE_MAX = (__RDMASOCK_A_CAUSE_MAX - 1)
};

/* These counts never fall. */
enum {
	RDMASOCK_A_TRAFFIC_BYTES_SENT = 1,	/* uint */
	RDMASOCK_A_TRAFFIC_BYTES_RECEIVED,	/* uint */
	RDMASOCK_A_TRAFFIC_LINK_ERRORS,		/* uint */
	RDMASOCK_A_TRAFFIC_CONNECT_ERRORS,	/* uint */

	__RDMASOCK_A_TRAFFIC_MAX,
	RDMASOCK_A_TRAFFIC_MAX = (__RDMASOCK_A_TRAFFIC_MAX - 1)
};

enum {
	RDMASOCK_A_BUCKET_LIMIT_MS = 1,	/* u32; absent in the last */
	RDMASOCK_A_BUCKET_COUNT,	/* uint, the outages that took no longer */

	__RDMASOCK_A_BUCKET_MAX,
	RDMASOCK_A_BUCKET_MAX = (__RDMASOCK_A_BUCKET_MAX - 1)
};

enum {
	RDMASOCK_A_STATUS_ADDRESS = 1,	/* address */
	RDMASOCK_A_STATUS_STATE,	/* u32, enum rdmasock_peer_state */
	RDMASOCK_A_STATUS_LINKS,	/* u32 */
	RDMASOCK_A_STATUS_LOSSES,	/* uint */
	RDMASOCK_A_STATUS_CAUSE,	/* nest, of the last failure */

	__RDMASOCK_A_STATUS_MAX,
	RDMASOCK_A_STATUS_MAX = (__RDMASOCK_A_STATUS_MAX - 1)
};

/* A path leads from one local port to one port of a server. */
enum {
	RDMASOCK_A_PATH_ADDRESS = 1,	/* address, the peer's, whose server it leads to */
	RDMASOCK_A_PATH_INTERFACE,	/* string, the local one */
	RDMASOCK_A_PATH_LOCAL,		/* address */
	RDMASOCK_A_PATH_REMOTE,		/* address */
	RDMASOCK_A_PATH_STATE,		/* u32, enum rdmasock_peer_state; unknown until it answers */
	RDMASOCK_A_PATH_LINKS,		/* u32 */
	RDMASOCK_A_PATH_SPEED_MBPS,	/* u32, of its slower end; absent if not known */
	RDMASOCK_A_PATH_LOSSES,		/* uint */
	RDMASOCK_A_PATH_CAUSE,		/* nest, of the last failure */

	__RDMASOCK_A_PATH_MAX,
	RDMASOCK_A_PATH_MAX = (__RDMASOCK_A_PATH_MAX - 1)
};

enum {
	RDMASOCK_A_CLIENT_STATUS = 1,		/* nest */
	RDMASOCK_A_CLIENT_ACCEPTED,		/* uint, links */
	RDMASOCK_A_CLIENT_REJECTED,		/* uint, requests */
	RDMASOCK_A_CLIENT_REJECTION,		/* u32, enum rdmasock_rejection; the last */
	RDMASOCK_A_CLIENT_TRAFFIC,		/* nest */

	__RDMASOCK_A_CLIENT_MAX,
	RDMASOCK_A_CLIENT_MAX = (__RDMASOCK_A_CLIENT_MAX - 1)
};

/* An address is 4 or 16 bytes in network order. A port is in host order. */
enum {
	RDMASOCK_A_PEER_NAME = 1,	/* string */
	RDMASOCK_A_PEER_ADDRESS,	/* address, repeated, in order */
	RDMASOCK_A_PEER_HEARTBEAT_MS,	/* u32, 0 (off) or 50 to 60000 */
	RDMASOCK_A_PEER_DEATH_MS,	/* u32, 300 to 600000 */
	RDMASOCK_A_PEER_CONNECT_MS,	/* u32, 100 to 3600000 */
	RDMASOCK_A_PEER_BACKOFF_MIN_MS,	/* u32, 1 to 60000 */
	RDMASOCK_A_PEER_BACKOFF_MAX_MS,	/* u32, the minimum to 60000 */
	RDMASOCK_A_PEER_SOURCE,		/* address; all zeros removes it */
	RDMASOCK_A_PEER_TOS,		/* u8, 0 for the device's default */
	RDMASOCK_A_PEER_FAILBACK_MS,	/* u32, 0 (never) or 100 to 86400000 */
	/* These are reported only. */
	RDMASOCK_A_PEER_IMPLICIT,	/* flag */
	RDMASOCK_A_PEER_STATE,		/* u32, enum rdmasock_peer_state */
	RDMASOCK_A_PEER_CURRENT,	/* address that new connects try first */
	RDMASOCK_A_PEER_LINKS,		/* u32 */
	RDMASOCK_A_PEER_WAITERS,	/* u32, connects under way */
	RDMASOCK_A_PEER_LOSSES,		/* uint */
	RDMASOCK_A_PEER_ATTEMPTS,	/* uint */
	RDMASOCK_A_PEER_OUTAGE_MS,	/* uint, the present or last outage */
	RDMASOCK_A_PEER_CAUSE,		/* nest, of the last loss */
	/* These are settings again. The product of the last two is at most 128 MiB. */
	RDMASOCK_A_PEER_DIALECT,	/* u32, enum rdmasock_dialect */
	RDMASOCK_A_PEER_BUFFERS,	/* u32, BeeGFS's N, 3 to 8192 */
	RDMASOCK_A_PEER_BUFFER_SIZE,	/* u32, BeeGFS's B, 4096 to 4194304 */
	/* These are reported only. */
	RDMASOCK_A_PEER_STATUS,		/* nest, for each address */
	RDMASOCK_A_PEER_SWITCHES,	/* uint, changes of the address in use */
	RDMASOCK_A_PEER_TRAFFIC,	/* nest */
	RDMASOCK_A_PEER_BUCKET,		/* nest, repeated: the histogram of outages */
	RDMASOCK_A_PEER_OUTAGES_MS,	/* uint, the time of all that have ended */
	RDMASOCK_A_PEER_DRAINING,	/* flag: the current address is about to move */
	/* These are settings again. The second goes with RDMASOCK_RAILS_LISTED, and only with that. */
	RDMASOCK_A_PEER_RAILS,		/* u32, enum rdmasock_rails */
	RDMASOCK_A_PEER_RAIL,		/* string, an interface's name; repeated */
	/* These are reported only. */
	RDMASOCK_A_PEER_PATH,		/* nest, repeated; none with a single rail */
	RDMASOCK_A_PEER_RESUMPTIONS,	/* uint, streams that went on after a path failed */
	RDMASOCK_A_PEER_PATH_LOSSES,	/* uint, of all the paths that it has had */

	__RDMASOCK_A_PEER_MAX,
	RDMASOCK_A_PEER_MAX = (__RDMASOCK_A_PEER_MAX - 1)
};

enum {
	RDMASOCK_A_SOCKET_ID = 1,		/* uint */
	RDMASOCK_A_SOCKET_INODE,		/* uint; absent unless it is open */
	RDMASOCK_A_SOCKET_STATE,		/* u32, enum rdmasock_socket_state */
	RDMASOCK_A_SOCKET_LOCAL_ADDRESS,	/* address */
	RDMASOCK_A_SOCKET_LOCAL_PORT,		/* u16 */
	RDMASOCK_A_SOCKET_REMOTE_ADDRESS,	/* address, the one in use */
	RDMASOCK_A_SOCKET_REMOTE_PORT,		/* u16 */
	RDMASOCK_A_SOCKET_PEER,			/* string */
	RDMASOCK_A_SOCKET_DEVICE,		/* string */
	RDMASOCK_A_SOCKET_DIALECT,		/* u32, enum rdmasock_dialect */
	RDMASOCK_A_SOCKET_UID,			/* u32 */
	RDMASOCK_A_SOCKET_PID,			/* u32 */
	RDMASOCK_A_SOCKET_COMMAND,		/* string, printable ASCII */
	RDMASOCK_A_SOCKET_KERNEL,		/* flag */
	RDMASOCK_A_SOCKET_SEND_CREDITS,		/* u32 */
	RDMASOCK_A_SOCKET_RECEIVE_CREDITS,	/* u32 */
	RDMASOCK_A_SOCKET_SEND_QUEUE,		/* u32, bytes */
	RDMASOCK_A_SOCKET_RECEIVE_QUEUE,	/* u32, bytes; or the accept queue */
	RDMASOCK_A_SOCKET_BYTES_SENT,		/* uint */
	RDMASOCK_A_SOCKET_BYTES_RECEIVED,	/* uint */
	RDMASOCK_A_SOCKET_MESSAGES_SENT,	/* uint */
	RDMASOCK_A_SOCKET_MESSAGES_RECEIVED,	/* uint */
	RDMASOCK_A_SOCKET_MEMORY,		/* uint, bytes charged to the owner */
	RDMASOCK_A_SOCKET_CAUSE,		/* nest, why it failed */
	RDMASOCK_A_SOCKET_BUFFERS,		/* u32, in the BeeGFS dialect */
	RDMASOCK_A_SOCKET_BUFFER_SIZE,		/* u32, in the BeeGFS dialect */
	RDMASOCK_A_SOCKET_TRANSPORT,		/* u32, enum rdmasock_transport */
	RDMASOCK_A_SOCKET_RULE,			/* string; only for a TCP connection */
	RDMASOCK_A_SOCKET_REASON,		/* u32, enum rdmasock_reason */
	RDMASOCK_A_SOCKET_REASON_TEXT,		/* string */
	RDMASOCK_A_SOCKET_TARGET,		/* an id in 8 bytes, repeated; only in a kill */
	RDMASOCK_A_SOCKET_SHORTAGE,		/* u32, enum rdmasock_shortage; a full listener */
	/* These two are the link's, and only there if the stream can change its path. */
	RDMASOCK_A_SOCKET_PATH_LOCAL,		/* address */
	RDMASOCK_A_SOCKET_PATH_REMOTE,		/* address */

	__RDMASOCK_A_SOCKET_MAX,
	RDMASOCK_A_SOCKET_MAX = (__RDMASOCK_A_SOCKET_MAX - 1)
};

enum {
	RDMASOCK_A_EVENT_KIND = 1,	/* u32, enum rdmasock_event_kind */
	RDMASOCK_A_EVENT_PEER,		/* string */
	RDMASOCK_A_EVENT_ADDRESS,	/* address */
	RDMASOCK_A_EVENT_TIME_NS,	/* uint, CLOCK_MONOTONIC */
	RDMASOCK_A_EVENT_CAUSE,		/* nest; down and aborted */
	RDMASOCK_A_EVENT_OUTAGE_MS,	/* uint; up, after an outage */
	RDMASOCK_A_EVENT_REASON,	/* u32, enum rdmasock_reason; on-tcp */
	RDMASOCK_A_EVENT_REASON_TEXT,	/* string */
	RDMASOCK_A_EVENT_PATH_LOCAL,	/* address; path-down and path-up */
	RDMASOCK_A_EVENT_PATH_REMOTE,	/* address; the same */

	__RDMASOCK_A_EVENT_MAX,
	RDMASOCK_A_EVENT_MAX = (__RDMASOCK_A_EVENT_MAX - 1)
};

enum {
	RDMASOCK_A_PING_ADDRESS = 1,	/* address */
	RDMASOCK_A_PING_PORT,		/* u16, optional */
	RDMASOCK_A_PING_TIMEOUT_MS,	/* u32, optional, 1 to 5000 */
	/* The rest are reported only. */
	RDMASOCK_A_PING_SOURCE,		/* address */
	RDMASOCK_A_PING_DEVICE,		/* string */
	RDMASOCK_A_PING_DEVICE_PORT,	/* u32 */
	RDMASOCK_A_PING_GID,		/* 16 bytes, this end's */
	RDMASOCK_A_PING_ROUND_TRIP_US,	/* u32 */
	RDMASOCK_A_PING_LISTENING,	/* flag: rdmasock listens on the port */

	__RDMASOCK_A_PING_MAX,
	RDMASOCK_A_PING_MAX = (__RDMASOCK_A_PING_MAX - 1)
};

enum {
	RDMASOCK_A_INFO_PROTOCOL = 1,	/* u32 */
	RDMASOCK_A_INFO_DEFAULTS,	/* nest of a peer's settings */
	/* These count the TCP connections of the namespace that a rule matched. */
	RDMASOCK_A_INFO_CARRIED,	/* uint, moves to RDMA */
	RDMASOCK_A_INFO_FALLBACKS,	/* uint, stays on TCP and returns to it */
	RDMASOCK_A_INFO_RESETS,		/* uint, resets by the module */
	RDMASOCK_A_INFO_MISSED,		/* uint, not followed for lack of memory */
	/* These are of the namespace's links and listeners. */
	RDMASOCK_A_INFO_TRAFFIC,	/* nest */
	RDMASOCK_A_INFO_CLIENTS_LOST,	/* uint */
	RDMASOCK_A_INFO_REJECTED,	/* uint, requests */

	__RDMASOCK_A_INFO_MAX,
	RDMASOCK_A_INFO_MAX = (__RDMASOCK_A_INFO_MAX - 1)
};

/* A connection matches if its server has one of the ports and is in one of the networks. */
enum {
	RDMASOCK_A_RULE_NAME = 1,	/* string, as a peer's */
	RDMASOCK_A_RULE_PORTS,		/* two u16, first and last; repeated; none for all */
	RDMASOCK_A_RULE_NETWORK,	/* address, u8 prefix length; repeated; none for all */
	RDMASOCK_A_RULE_REQUIRE,	/* flag: reset what cannot be carried */
	RDMASOCK_A_RULE_PID,		/* u32, reported only: the command of a run rule */
	RDMASOCK_A_RULE_DIALECT,	/* u32, enum rdmasock_dialect: native or BeeGFS */
	RDMASOCK_A_RULE_AWAIT_STANDBY,	/* flag: reset only once the standby serves */

	__RDMASOCK_A_RULE_MAX,
	RDMASOCK_A_RULE_MAX = (__RDMASOCK_A_RULE_MAX - 1)
};

/* The limits are the whole node's. Each starts as its module parameter. */
enum {
	RDMASOCK_A_LIMITS_USER_MEMORY_MB = 1,	/* u32 */
	RDMASOCK_A_LIMITS_LISTENER_MEMORY_MB,	/* u32, 0 for a quarter of memory */
	RDMASOCK_A_LIMITS_IMPLICIT_PEERS,	/* u32, 1 or more */
	/* These are reported only. */
	RDMASOCK_A_LIMITS_USER_MEMORY_HITS,	/* uint */
	RDMASOCK_A_LIMITS_LISTENER_MEMORY_HITS,	/* uint */
	RDMASOCK_A_LIMITS_IMPLICIT_PEERS_HITS,	/* uint */
	RDMASOCK_A_LIMITS_BACKLOG_HITS,		/* uint */

	__RDMASOCK_A_LIMITS_MAX,
	RDMASOCK_A_LIMITS_MAX = (__RDMASOCK_A_LIMITS_MAX - 1)
};

enum {
	RDMASOCK_A_ACCESS_NETWORK = 1,		/* as a rule's; repeated; none for all */
	RDMASOCK_A_ACCESS_GROUP,		/* u32; none for every user */
	/* These are reported only. */
	RDMASOCK_A_ACCESS_REJECTED_REQUESTS,	/* uint */
	RDMASOCK_A_ACCESS_DENIED_USERS,		/* uint */

	__RDMASOCK_A_ACCESS_MAX,
	RDMASOCK_A_ACCESS_MAX = (__RDMASOCK_A_ACCESS_MAX - 1)
};

enum {
	RDMASOCK_A_DRAIN_ADDRESS = 1,	/* address, one of this node's */

	__RDMASOCK_A_DRAIN_MAX,
	RDMASOCK_A_DRAIN_MAX = (__RDMASOCK_A_DRAIN_MAX - 1)
};

enum {
	RDMASOCK_A_FULL_PORT = 1,	/* u16 */
	RDMASOCK_A_FULL_SHORTAGE,	/* u32, enum rdmasock_shortage */

	__RDMASOCK_A_FULL_MAX,
	RDMASOCK_A_FULL_MAX = (__RDMASOCK_A_FULL_MAX - 1)
};

enum {
	RDMASOCK_A_CHECKUP_ADDRESS = 1,	/* address */
	/* The rest are what the server reports of that address. */
	RDMASOCK_A_CHECKUP_DRAINING,	/* flag */
	RDMASOCK_A_CHECKUP_LISTENERS,	/* u32, rdmasock sockets */
	RDMASOCK_A_CHECKUP_CARRIED,	/* two u16, first and last port of its rules; repeated */
	RDMASOCK_A_CHECKUP_FULL,	/* nest, repeated: a listener with no room for this node */

	__RDMASOCK_A_CHECKUP_MAX,
	RDMASOCK_A_CHECKUP_MAX = (__RDMASOCK_A_CHECKUP_MAX - 1)
};

enum {
	RDMASOCK_CMD_INFO_GET = 1,	/* do */
	RDMASOCK_CMD_PEER_ADD,		/* do, CAP_NET_ADMIN */
	RDMASOCK_CMD_PEER_SET,		/* do, CAP_NET_ADMIN */
	RDMASOCK_CMD_PEER_DEL,		/* do, CAP_NET_ADMIN */
	RDMASOCK_CMD_PEER_GET,		/* do, dump */
	RDMASOCK_CMD_PEER_FAILOVER,	/* do, CAP_NET_ADMIN */
	RDMASOCK_CMD_PEER_ABORT,	/* do, CAP_NET_ADMIN */
	RDMASOCK_CMD_PEER_RESUME,	/* do, CAP_NET_ADMIN */
	RDMASOCK_CMD_SOCKET_GET,	/* dump */
	RDMASOCK_CMD_PING,		/* do, global CAP_NET_ADMIN */
	RDMASOCK_CMD_EVENT,		/* multicast */
	RDMASOCK_CMD_CARRY_ADD,		/* do, CAP_NET_ADMIN */
	RDMASOCK_CMD_CARRY_SET,		/* do, CAP_NET_ADMIN */
	RDMASOCK_CMD_CARRY_DEL,		/* do, CAP_NET_ADMIN */
	RDMASOCK_CMD_CARRY_GET,		/* dump */
	RDMASOCK_CMD_CARRY_RUN,		/* do */
	RDMASOCK_CMD_LIMITS_GET,	/* do */
	RDMASOCK_CMD_LIMITS_SET,	/* do, global CAP_NET_ADMIN */
	RDMASOCK_CMD_ACCESS_GET,	/* do */
	RDMASOCK_CMD_ACCESS_SET,	/* do, CAP_NET_ADMIN */
	RDMASOCK_CMD_CLIENT_GET,	/* dump */
	RDMASOCK_CMD_SOCKET_KILL,	/* do, CAP_NET_ADMIN */
	RDMASOCK_CMD_DRAIN_ADD,		/* do, CAP_NET_ADMIN */
	RDMASOCK_CMD_DRAIN_DEL,		/* do, CAP_NET_ADMIN */
	RDMASOCK_CMD_DRAIN_GET,		/* dump */
	RDMASOCK_CMD_CHECKUP,		/* do, global CAP_NET_ADMIN */

	__RDMASOCK_CMD_MAX,
	RDMASOCK_CMD_MAX = (__RDMASOCK_CMD_MAX - 1)
};

#endif /* _UAPI_LINUX_RDMASOCK_H */
