# SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note
---
name: rdmasock
protocol: genetlink
uapi-header: linux/rdmasock.h

doc: >-
  Control of rdmasock, stream sockets over RDMA that fail over. Peers, rules,
  sockets and events belong to the caller's network namespace. An address is 4
  or 16 bytes in network order, and an IPv4-mapped one is read as IPv4.

definitions:
  -
    name: knock-port
    type: const
    value: 257
    doc: A ping of this port finds whether a node has rdmasock, and has it take checkups for 2 s.
  -
    name: max-name-len
    type: const
    value: 63
    doc: The length of the longest peer name, without its NUL.
  -
    name: max-addresses
    type: const
    value: 8
    doc: The most addresses that a peer can have.
  -
    name: max-rails
    type: const
    value: 8
    doc: The most interfaces that a peer can list.
  -
    name: max-rules
    type: const
    value: 256
    doc: The most named rules that a namespace can have.
  -
    name: max-selectors
    type: const
    value: 64
    doc: The most ranges of ports, and the most networks, in a named rule.
  -
    name: max-run-selectors
    type: const
    value: 4096
    doc: The same for a run rule.
  -
    name: peer-state
    type: enum
    doc: What is known of a server.
    entries:
      -
        name: unknown
        doc: There is no evidence either way.
      -
        name: up
        doc: A connect or a probe has reached it.
      -
        name: down
        doc: It is lost, and nothing has reached it since.
      -
        name: aborted
        doc: An operator has ordered that connects to it fail.
  -
    name: socket-state
    type: enum
    doc: The state of a socket and its link.
    entries:
      -
        name: idle
        doc: Neither listening nor connected.
      -
        name: listening
        doc: Accepting connections.
      -
        name: backoff
        doc: A connect waits for its next attempt.
      -
        name: resolving-addr
        doc: Finding the device for the address.
      -
        name: resolving-route
        doc: Finding the path to the address.
      -
        name: connecting
        doc: The connect request is out.
      -
        name: accepting
        doc: The reply to a connect request is out.
      -
        name: established
        doc: Data can flow.
      -
        name: closing
        doc: Ending in good order.
      -
        name: tearing-down
        doc: The link is being destroyed.
      -
        name: closed
        doc: The link is gone.
      -
        name: resuming
        doc: Its link has failed, and the stream waits for another.
  -
    name: dialect
    type: enum
    doc: The wire format of a link.
    entries:
      -
        name: native
        doc: That of rdmasock itself.
      -
        name: beegfs
        doc: That of BeeGFS's RDMA sockets.
      -
        name: auto
        doc: Only as a setting. Native if the other end speaks it, else BeeGFS.
  -
    name: rails
    type: enum
    doc: Which local ports a peer's links use.
    entries:
      -
        name: auto
        doc: All that have a path which answers.
      -
        name: "off"
        doc: Only that of the route. No stream resumes.
      -
        name: listed
        doc: Those of the interfaces in rail.
  -
    name: cause-kind
    type: enum
    doc: What ended a link, or showed that a server is lost.
    entries:
      -
        name: none
        doc: Nothing has.
      -
        name: cm-event
        doc: An rdma_cm event; see cm-event and cm-status.
      -
        name: completion
        doc: An error completion; see wc-status.
      -
        name: heartbeat
        doc: The server fell silent.
      -
        name: neighbour
        doc: Its hardware address changed.
      -
        name: replaced
        doc: Another server has its address.
      -
        name: stalled
        doc: One link made no progress.
      -
        name: timeout
        doc: A connect got no answer.
      -
        name: refused
        doc: Nothing listens.
      -
        name: busy
        doc: The listener's backlog is full.
      -
        name: reset
        doc: One end reset the connection.
      -
        name: protocol
        doc: The other end broke the wire format.
      -
        name: local
        doc: This node failed; see errno.
      -
        name: failover
        doc: The peer-failover command.
      -
        name: abort
        doc: The peer-abort command.
  -
    name: event-kind
    type: enum
    doc: What happened to a peer.
    entries:
      -
        name: down
        doc: The server is lost.
      -
        name: torn-down
        doc: The last of its links is destroyed.
      -
        name: up
        doc: A connect or a probe reached it.
      -
        name: aborted
        doc: The peer-abort command took effect.
      -
        name: resumed
        doc: The peer-resume command took effect.
      -
        name: failback
        doc: New connects use the first address again.
      -
        name: carried
        doc: TCP connections to it are carried.
      -
        name: on-tcp
        doc: TCP connections to it stay on TCP; see reason.
      -
        name: switched
        doc: New connects use this address, and there was no outage.
      -
        name: address-lost
        doc: An address that had links is lost, and the peer's state is unchanged.
      -
        name: client-lost
        doc: A node that had links to this one has fallen silent.
      -
        name: draining
        doc: The server has said that the address is about to move.
      -
        name: drain-ended
        doc: Connects no longer wait for its next holder.
      -
        name: path-down
        doc: One path to the server has failed.
      -
        name: path-up
        doc: That path answers again.
  -
    name: rejection
    type: enum
    doc: Why a listener turned a request away.
    entries:
      -
        name: forbidden
        doc: Its sender is outside the allow-list, or gave a false address.
      -
        name: dialect
        doc: The listener does not take its dialect.
      -
        name: backlog
        doc: The listener's backlog was full.
      -
        name: memory
        doc: Its link would have passed a limit, or memory was short.
      -
        name: absent
        doc: This node no longer has the address that it was for.
      -
        name: draining
        doc: That address is drained.
  -
    name: shortage
    type: enum
    doc: Why a listener would turn the next request away.
    entries:
      -
        name: user-memory
        doc: Its user's sockets pin all the memory that they may.
      -
        name: listener-memory
        doc: The connections of privileged listeners do.
      -
        name: backlog
        doc: Its program has left a full backlog unaccepted.
  -
    name: transport
    type: enum
    doc: What moves a socket's data.
    entries:
      -
        name: rdma
        doc: An RDMA link.
      -
        name: tcp
        doc: TCP, although a rule matches the connection.
  -
    name: reason
    type: enum
    doc: Why a connection that a rule matches is on TCP.
    entries:
      -
        name: connecting
        doc: TCP's handshake has not ended. Transient.
      -
        name: new
        doc: It may end within moments. Transient.
      -
        name: linking
        doc: Its link is being made. Transient.
      -
        name: unclaimed
        doc: Its client has not asked for a link.
      -
        name: local
        doc: The address is a loopback one.
      -
        name: signed
        doc: It uses TCP-MD5 or TCP-AO.
      -
        name: ipsec
        doc: It is under an IPsec policy.
      -
        name: translated
        doc: NAT translates it.
      -
        name: tunnelled
        doc: It is tunnelled, or routed past the RDMA interface.
      -
        name: ip-options
        doc: It has IP options, such as a security label.
      -
        name: offloaded
        doc: The network adapter encrypts it.
      -
        name: older
        doc: It is older than its rule, which is for the BeeGFS dialect.
      -
        name: no-device
        doc: No RDMA device here serves its route.
      -
        name: unreachable
        doc: The server does not answer over RDMA.
      -
        name: refused
        doc: The server has no rdmasock, or no rule.
      -
        name: no-listener
        doc: The server does not take the BeeGFS dialect at the port.
      -
        name: unmatched
        doc: The server will not carry this connection.
      -
        name: no-memory
        doc: There was no memory for its link.
      -
        name: released
        doc: The other end went back to TCP.
      -
        name: link-failed
        doc: Its link failed.
      -
        name: aborted
        doc: Its peer is aborted.
      -
        name: resetting
        doc: Its link is lost, and it is going to be reset. Transient.
      -
        name: ended
        doc: It has closed, or its rule has gone.

attribute-sets:
  -
    name: cause
    doc: Why a link or a server was given up.
    attributes:
      -
        name: kind
        type: u32
        enum: cause-kind
        doc: The source of the evidence.
      -
        name: cm-event
        type: u32
        doc: A value of enum rdma_cm_event_type.
      -
        name: cm-status
        type: s32
        doc: The status of that event.
      -
        name: wc-status
        type: u32
        doc: A value of enum ib_wc_status.
      -
        name: errno
        type: u32
        doc: The error that callers get, as a positive number.
      -
        name: text
        type: string
        doc: The cause in words, for people.
  -
    name: traffic
    doc: Counts that never fall.
    attributes:
      -
        name: bytes-sent
        type: uint
        doc: The bytes that links have sent.
      -
        name: bytes-received
        type: uint
        doc: The bytes that links have received.
      -
        name: link-errors
        type: uint
        doc: Links that failed, other than by a reset.
      -
        name: connect-errors
        type: uint
        doc: Connects that failed.
  -
    name: bucket
    doc: One step of a histogram of outages.
    attributes:
      -
        name: limit-ms
        type: u32
        doc: A length. The last step has none.
      -
        name: count
        type: uint
        doc: The outages that have ended, and took no longer.
  -
    name: status
    doc: How one address of a peer, or one client, is doing.
    attributes:
      -
        name: address
        type: binary
        display-hint: ipv4-or-v6
        doc: The address.
      -
        name: state
        type: u32
        enum: peer-state
        doc: Up if it has links; otherwise what was last heard of it.
      -
        name: links
        type: u32
        doc: The number of its links.
      -
        name: losses
        type: uint
        doc: How often it was lost after it had been reached.
      -
        name: cause
        type: nest
        nested-attributes: cause
        doc: Why it last failed.
  -
    name: path
    doc: The way from one local port to one port of a server.
    attributes:
      -
        name: address
        type: binary
        display-hint: ipv4-or-v6
        doc: The peer's address whose server it leads to.
      -
        name: interface
        type: string
        doc: The name of the local interface.
      -
        name: local
        type: binary
        display-hint: ipv4-or-v6
        doc: The address of this end.
      -
        name: remote
        type: binary
        display-hint: ipv4-or-v6
        doc: The address of the server's end.
      -
        name: state
        type: u32
        enum: peer-state
        doc: Unknown until it has answered; then up, or down while it fails.
      -
        name: links
        type: u32
        doc: The number of its links.
      -
        name: speed-mbps
        type: u32
        doc: The speed of its slower end in Mb/s, if that is known.
      -
        name: losses
        type: uint
        doc: How often it failed after it had answered.
      -
        name: cause
        type: nest
        nested-attributes: cause
        doc: Why it last failed.
  -
    name: client
    doc: A node that has connected to this namespace, or tried to.
    attributes:
      -
        name: status
        type: nest
        nested-attributes: status
        doc: Its address, links and losses.
      -
        name: accepted
        type: uint
        doc: The links that it has been given.
      -
        name: rejected
        type: uint
        doc: Its requests that were turned away.
      -
        name: rejection
        type: u32
        enum: rejection
        doc: Why the last of those was.
      -
        name: traffic
        type: nest
        nested-attributes: traffic
        doc: That of its links.
  -
    name: peer
    doc: >-
      A server and how to reach it. The attributes from implicit to cause, from
      status to draining, and from path on, are reported only, and are refused
      in a request.
    attributes:
      -
        name: name
        type: string
        doc: >-
          Letters, digits, ".", "_" and "-". It starts with a letter or a digit
          and is not an IP address. The name of an implicit peer is its address
          in canonical text.
        checks:
          max-len: max-name-len
      -
        name: address
        type: binary
        display-hint: ipv4-or-v6
        multi-attr: true
        doc: >-
          From 1 to max-addresses distinct unicast addresses, in order of
          preference; none is loopback or IPv6 link-local. A connect to the
          first means this peer, so no two named peers have the same first
          address.
        checks:
          min-len: 4
          max-len: 16
      -
        name: heartbeat-ms
        type: u32
        doc: The interval between heartbeats, at least 50; or 0 for none.
        checks:
          max: 60000
      -
        name: death-ms
        type: u32
        doc: >-
          How long a server may be silent before it is lost. A higher value
          applies fully only to new links.
        checks:
          min: 300
          max: 600000
      -
        name: connect-ms
        type: u32
        doc: How long a connect waits through a failover.
        checks:
          min: 100
          max: 3600000
      -
        name: backoff-min-ms
        type: u32
        doc: The first pause between connect attempts.
        checks:
          min: 1
          max: 60000
      -
        name: backoff-max-ms
        type: u32
        doc: The longest pause, at least backoff-min-ms.
        checks:
          min: 1
          max: 60000
      -
        name: source
        type: binary
        display-hint: ipv4-or-v6
        doc: >-
          The local address for connects to addresses of its family. All zeros
          removes it.
        checks:
          min-len: 4
          max-len: 16
      -
        name: tos
        type: u8
        doc: The type of service, or 0 for the device's default.
      -
        name: failback-ms
        type: u32
        doc: >-
          How long the first address must stay healthy before new connects
          return to it, at least 100; or 0 for never.
        checks:
          max: 86400000
      -
        name: implicit
        type: flag
        doc: A connect made this peer, not peer-add.
      -
        name: state
        type: u32
        enum: peer-state
        doc: What is known of the server.
      -
        name: current
        type: binary
        display-hint: ipv4-or-v6
        doc: The address that new connects try first.
      -
        name: links
        type: u32
        doc: The number of links to the server.
      -
        name: waiters
        type: u32
        doc: The number of connects under way.
      -
        name: losses
        type: uint
        doc: How often the server has been lost.
      -
        name: attempts
        type: uint
        doc: How many connect attempts have been made.
      -
        name: outage-ms
        type: uint
        doc: The length of the present or the last outage.
      -
        name: cause
        type: nest
        nested-attributes: cause
        doc: The cause of the last loss.
      -
        name: dialect
        type: u32
        enum: dialect
        doc: |
          The wire format of new links, unless a socket chooses its own. The
          default is native.
      -
        name: buffers
        type: u32
        doc: >-
          The number of buffers, N, of a new link in the BeeGFS dialect. Its
          product with buffer-size is at most 128 MiB.
        checks:
          min: 3
          max: 8192
      -
        name: buffer-size
        type: u32
        doc: The bytes, B, in each of those buffers.
        checks:
          min: 4096
          max: 4194304
      -
        name: status
        type: nest
        nested-attributes: status
        multi-attr: true
        doc: That of each address, in order.
      -
        name: switches
        type: uint
        doc: How often the address in use has changed.
      -
        name: traffic
        type: nest
        nested-attributes: traffic
        doc: That of its links.
      -
        name: bucket
        type: nest
        nested-attributes: bucket
        multi-attr: true
        doc: The histogram of its outages, shortest first.
      -
        name: outages-ms
        type: uint
        doc: The time of all its outages that have ended.
      -
        name: draining
        type: flag
        doc: The current address is about to move, and connects wait for its next holder.
      -
        name: rails
        type: u32
        enum: rails
        doc: Which local ports its links use. The default is auto.
      -
        name: rail
        type: string
        multi-attr: true
        doc: >-
          The name of an interface. There are 1 to max-rails distinct ones if
          rails is listed, and otherwise none.
        checks:
          max-len: 15
      -
        name: path
        type: nest
        nested-attributes: path
        multi-attr: true
        doc: >-
          Each path that is known, up to 16. There is none if both ends have one
          port, or once the server is lost.
      -
        name: resumptions
        type: uint
        doc: How often a stream went on after its path had failed.
      -
        name: path-losses
        type: uint
        doc: The losses of all the paths that it has had.
  -
    name: defaults
    subset-of: peer
    doc: The settings that have a default.
    attributes:
      -
        name: heartbeat-ms
      -
        name: death-ms
      -
        name: connect-ms
      -
        name: backoff-min-ms
      -
        name: backoff-max-ms
      -
        name: tos
      -
        name: failback-ms
      -
        name: dialect
      -
        name: buffers
      -
        name: buffer-size
      -
        name: rails
  -
    name: socket
    doc: >-
      One rdmasock socket, or one TCP connection that a rule matched. Every
      attribute but target is reported only.
    attributes:
      -
        name: id
        type: uint
        doc: A number that identifies the socket.
      -
        name: inode
        type: uint
        doc: The inode of the socket, if it is open.
      -
        name: state
        type: u32
        enum: socket-state
        doc: The state of the socket and its link.
      -
        name: local-address
        type: binary
        display-hint: ipv4-or-v6
        doc: The address of this end.
      -
        name: local-port
        type: u16
        doc: The port of this end, in host order.
      -
        name: remote-address
        type: binary
        display-hint: ipv4-or-v6
        doc: The address in use, which may be a fallback.
      -
        name: remote-port
        type: u16
        doc: The port of the other end, in host order.
      -
        name: peer
        type: string
        doc: The name of the peer that it connects to.
      -
        name: device
        type: string
        doc: The name of the RDMA device that its link is on.
      -
        name: dialect
        type: u32
        enum: dialect
        doc: The wire format of its link, if it has one.
      -
        name: uid
        type: u32
        doc: The user that owns it.
      -
        name: pid
        type: u32
        doc: The process that owns it.
      -
        name: command
        type: string
        doc: The name of that process, in printable ASCII.
      -
        name: kernel
        type: flag
        doc: It belongs to a caller in the kernel.
      -
        name: send-credits
        type: u32
        doc: The messages that this end may send.
      -
        name: receive-credits
        type: u32
        doc: The messages that the other end may send.
      -
        name: send-queue
        type: u32
        doc: The bytes in the send queue.
      -
        name: receive-queue
        type: u32
        doc: >-
          The bytes in the receive queue; for a listener, the connections that
          wait to be accepted.
      -
        name: bytes-sent
        type: uint
        doc: The bytes sent.
      -
        name: bytes-received
        type: uint
        doc: The bytes received.
      -
        name: messages-sent
        type: uint
        doc: The messages sent.
      -
        name: messages-received
        type: uint
        doc: The messages received.
      -
        name: memory
        type: uint
        doc: The bytes charged to the owner.
      -
        name: cause
        type: nest
        nested-attributes: cause
        doc: Why it failed.
      -
        name: buffers
        type: u32
        doc: The number of buffers, N; only in the BeeGFS dialect.
      -
        name: buffer-size
        type: u32
        doc: The bytes, B, in each buffer; only in the BeeGFS dialect.
      -
        name: transport
        type: u32
        enum: transport
        doc: What moves its data.
      -
        name: rule
        type: string
        doc: The rule that matched it; only for a TCP connection.
      -
        name: reason
        type: u32
        enum: reason
        doc: Why the connection is on TCP.
      -
        name: reason-text
        type: string
        doc: The reason in words, for people.
      -
        name: target
        type: binary
        multi-attr: true
        doc: The id of a socket to kill, as a u64 in host order.
        checks:
          exact-len: 8
      -
        name: shortage
        type: u32
        enum: shortage
        doc: Why a listener would turn a request away, if it would.
      -
        name: path-local
        type: binary
        display-hint: ipv4-or-v6
        doc: The link's address at this end; only if the stream can change its path.
      -
        name: path-remote
        type: binary
        display-hint: ipv4-or-v6
        doc: The link's address at the other end; likewise.
  -
    name: event
    doc: A change in a peer's state.
    attributes:
      -
        name: kind
        type: u32
        enum: event-kind
        doc: What happened.
      -
        name: peer
        type: string
        doc: The name of the peer.
      -
        name: address
        type: binary
        display-hint: ipv4-or-v6
        doc: The address that it happened to.
      -
        name: time-ns
        type: uint
        doc: When, by CLOCK_MONOTONIC.
      -
        name: cause
        type: nest
        nested-attributes: cause
        doc: Why; for aborted, the three kinds of loss, path-down, and perhaps switched.
      -
        name: outage-ms
        type: uint
        doc: The length of the outage; for up, after one.
      -
        name: reason
        type: u32
        enum: reason
        doc: Why connections stay on TCP; for on-tcp.
      -
        name: reason-text
        type: string
        doc: The reason in words, for people.
      -
        name: path-local
        type: binary
        display-hint: ipv4-or-v6
        doc: The path's address at this end; for path-down and path-up.
      -
        name: path-remote
        type: binary
        display-hint: ipv4-or-v6
        doc: The path's address at the server; likewise.
  -
    name: ping
    doc: >-
      A test of one path. The attributes from source on are reported only, and
      are refused in a request.
    attributes:
      -
        name: address
        type: binary
        display-hint: ipv4-or-v6
        doc: The address to test.
        checks:
          min-len: 4
          max-len: 16
      -
        name: port
        type: u16
        doc: A port to ask about, in host order. Optional.
      -
        name: timeout-ms
        type: u32
        doc: How long to wait for the answer; 2000 if absent.
        checks:
          min: 1
          max: 5000
      -
        name: source
        type: binary
        display-hint: ipv4-or-v6
        doc: The local address that was used.
      -
        name: device
        type: string
        doc: The name of the RDMA device that was used.
      -
        name: device-port
        type: u32
        doc: The port of that device.
      -
        name: gid
        type: binary
        display-hint: ipv6
        doc: The GID of this end.
        checks:
          exact-len: 16
      -
        name: round-trip-us
        type: u32
        doc: The time from the request to its answer.
      -
        name: listening
        type: flag
        doc: An rdmasock socket or a BeeGFS server listens on the port.
  -
    name: info
    doc: Facts about the loaded module.
    attributes:
      -
        name: protocol
        type: u32
        doc: The protocol number to give to socket().
      -
        name: defaults
        type: nest
        nested-attributes: defaults
        doc: The settings of a peer that is given none.
      -
        name: carried
        type: uint
        doc: How often a TCP connection has moved to RDMA.
      -
        name: fallbacks
        type: uint
        doc: How often one that a rule matched stayed on TCP or returned to it.
      -
        name: resets
        type: uint
        doc: How many of them the module has reset.
      -
        name: missed
        type: uint
        doc: How many were not followed, for lack of memory.
      -
        name: traffic
        type: nest
        nested-attributes: traffic
        doc: That of all the namespace's links.
      -
        name: clients-lost
        type: uint
        doc: How often a client has been lost.
      -
        name: rejected
        type: uint
        doc: How many requests its listeners have turned away.
  -
    name: rule
    doc: >-
      Which TCP connections to carry. A connection matches if its server has one
      of the ports and is in one of the networks. The module sorts and merges
      the ranges, and drops a network that another contains.
    attributes:
      -
        name: name
        type: string
        doc: As a peer's name. That of a run rule is run-N.
        checks:
          max-len: max-name-len
      -
        name: ports
        type: binary
        multi-attr: true
        doc: >-
          A range, as two u16 in host order, the first port and the last. A rule
          with none matches every port.
        checks:
          exact-len: 4
      -
        name: network
        type: binary
        multi-attr: true
        doc: >-
          An address, then one byte with the length of the prefix. A rule with
          none matches every address.
        checks:
          min-len: 5
          max-len: 17
      -
        name: require
        type: flag
        doc: Reset a connection that cannot be carried.
      -
        name: pid
        type: u32
        doc: The process that made a run rule. Reported only.
      -
        name: dialect
        type: u32
        enum: dialect
        doc: >-
          What the servers speak. It is native if absent, and cannot be auto.
          Only a named rule has it.
        checks:
          max: 1
      -
        name: await-standby
        type: flag
        doc: >-
          Reset a connection whose server is lost only once its port takes a
          connect again. Only a named rule has it.
  -
    name: limits
    doc: >-
      What users and remote nodes may make the whole node hold. Each limit starts
      as its module parameter. The counts of hits are reported only.
    attributes:
      -
        name: user-memory-mb
        type: u32
        doc: The memory that one unprivileged user's sockets may pin.
      -
        name: listener-memory-mb
        type: u32
        doc: >-
          The same for all that privileged listeners accept. 0 means a quarter of
          the node's memory.
      -
        name: implicit-peers
        type: u32
        doc: The most implicit peers of one user in one namespace.
        checks:
          min: 1
      -
        name: user-memory-hits
        type: uint
      -
        name: listener-memory-hits
        type: uint
      -
        name: implicit-peers-hits
        type: uint
      -
        name: backlog-hits
        type: uint
        doc: Requests that found their listener's backlog full.
  -
    name: access
    doc: Who may connect to the namespace's listeners, and who may make sockets.
    attributes:
      -
        name: network
        type: binary
        multi-attr: true
        doc: >-
          As a rule's. A request must come from one of these, unless there is
          none.
        checks:
          min-len: 5
          max-len: 17
      -
        name: group
        type: u32
        doc: >-
          A process must be in this group, or have CAP_NET_ADMIN, to make a socket
          or a run rule.
      -
        name: rejected-requests
        type: uint
        doc: Requests from other nodes. Reported only.
      -
        name: denied-users
        type: uint
        doc: Sockets and run rules that the group kept from users. Reported only.
  -
    name: drain
    doc: A local address that is about to move to another server.
    attributes:
      -
        name: address
        type: binary
        display-hint: ipv4-or-v6
        doc: The address.
        checks:
          min-len: 4
          max-len: 16
  -
    name: full
    doc: A listener that has no room for another link of this node.
    attributes:
      -
        name: port
        type: u16
        doc: Its port, in host order. That for carried connections is 259.
      -
        name: shortage
        type: u32
        enum: shortage
        doc: What it lacks.
  -
    name: checkup
    doc: What a server reports of one of its addresses. A request has only the address.
    attributes:
      -
        name: address
        type: binary
        display-hint: ipv4-or-v6
        doc: The server's address.
        checks:
          min-len: 4
          max-len: 16
      -
        name: draining
        type: flag
        doc: The address is drained.
      -
        name: listeners
        type: u32
        doc: How many rdmasock sockets listen there.
      -
        name: carried
        type: binary
        multi-attr: true
        doc: The first and the last port of a range that its rules have, as two u16.
        checks:
          exact-len: 4
      -
        name: full
        type: nest
        nested-attributes: full
        multi-attr: true
        doc: A listener there that has no room.

operations:
  list:
    -
      name: info-get
      doc: Get the protocol number, the defaults and the counters.
      attribute-set: info
      do:
        reply:
          attributes:
            - protocol
            - defaults
            - carried
            - fallbacks
            - resets
            - missed
            - traffic
            - clients-lost
            - rejected
    -
      name: peer-add
      doc: >-
        Add a named peer. It needs a name and an address. It adopts an implicit
        peer with the same first address, and its links. EEXIST if the name or
        the first address is taken; ENOSPC beyond 65536 named peers.
      attribute-set: peer
      flags: [uns-admin-perm]
      do:
        request: &definition
          attributes:
            - name
            - address
            - heartbeat-ms
            - death-ms
            - connect-ms
            - backoff-min-ms
            - backoff-max-ms
            - source
            - tos
            - failback-ms
            - dialect
            - buffers
            - buffer-size
            - rails
            - rail
    -
      name: peer-set
      doc: >-
        Change the given attributes of a named peer. Addresses replace the whole
        list. ENOENT for an unknown name; EINVAL for an implicit peer.
      attribute-set: peer
      flags: [uns-admin-perm]
      do:
        request: *definition
    -
      name: peer-del
      doc: >-
        Delete a named peer. Its links stay up, under an implicit peer. ENOENT
        for an unknown name; EINVAL for an implicit peer.
      attribute-set: peer
      flags: [uns-admin-perm]
      do:
        request: &name
          attributes:
            - name
    -
      name: peer-get
      doc: Get one peer, or dump all, named and implicit.
      attribute-set: peer
      do:
        request: *name
        reply: &peer
          attributes:
            - name
            - address
            - heartbeat-ms
            - death-ms
            - connect-ms
            - backoff-min-ms
            - backoff-max-ms
            - source
            - tos
            - failback-ms
            - implicit
            - state
            - current
            - links
            - waiters
            - losses
            - attempts
            - outage-ms
            - cause
            - dialect
            - buffers
            - buffer-size
            - status
            - switches
            - traffic
            - bucket
            - outages-ms
            - draining
            - rails
            - rail
            - path
            - resumptions
            - path-losses
      dump:
        reply: *peer
    -
      name: peer-failover
      doc: >-
        Fail the links on the current address with ECONNRESET and go to the next
        address, or resolve the only one again. EBUSY for an aborted peer.
      attribute-set: peer
      flags: [uns-admin-perm]
      do:
        request: *name
    -
      name: peer-abort
      doc: >-
        Fail the peer's links, and its waiting and new connects, with
        ECONNABORTED until peer-resume.
      attribute-set: peer
      flags: [uns-admin-perm]
      do:
        request: *name
    -
      name: peer-resume
      doc: Allow connects to an aborted peer again.
      attribute-set: peer
      flags: [uns-admin-perm]
      do:
        request: *name
    -
      name: socket-get
      doc: Dump the sockets, and the TCP connections that a rule matched.
      attribute-set: socket
      dump:
        reply:
          attributes:
            - id
            - inode
            - state
            - local-address
            - local-port
            - remote-address
            - remote-port
            - peer
            - device
            - dialect
            - uid
            - pid
            - command
            - kernel
            - send-credits
            - receive-credits
            - send-queue
            - receive-queue
            - bytes-sent
            - bytes-received
            - messages-sent
            - messages-received
            - memory
            - cause
            - buffers
            - buffer-size
            - transport
            - rule
            - reason
            - reason-text
            - shortage
            - path-local
            - path-remote
    -
      name: ping
      doc: >-
        Send a connect request and time the answer. Any RDMA node answers.
        rdmasock always rejects it; if a BeeGFS server accepts it, the
        connection is closed at once. ENODEV if the route has no RDMA device;
        ENETUNREACH if there is no route; EHOSTUNREACH if the address does not
        resolve; ETIMEDOUT if no answer comes; EADDRNOTAVAIL if the address's
        peer has a source that this node lacks.
      attribute-set: ping
      flags: [admin-perm]
      do:
        request:
          attributes:
            - address
            - port
            - timeout-ms
        reply:
          attributes:
            - address
            - source
            - device
            - device-port
            - gid
            - round-trip-us
            - listening
    -
      name: event
      doc: A peer's state has changed.
      attribute-set: event
      event:
        attributes:
          - kind
          - peer
          - address
          - time-ns
          - cause
          - outage-ms
          - reason
          - reason-text
          - path-local
          - path-remote
      mcgrp: events
    -
      name: carry-add
      doc: >-
        Add a named rule. EEXIST if the name is taken; ENOSPC beyond max-rules;
        E2BIG beyond max-selectors; EINVAL for a bad name, range or prefix, or
        with neither ports nor networks.
      attribute-set: rule
      flags: [uns-admin-perm]
      do:
        request: &rule
          attributes:
            - name
            - ports
            - network
            - require
            - dialect
            - await-standby
    -
      name: carry-set
      doc: >-
        Replace the whole of a named rule, without disturbing its connections.
        ENOENT for an unknown name.
      attribute-set: rule
      flags: [uns-admin-perm]
      do:
        request: *rule
    -
      name: carry-del
      doc: Delete a named rule or a run rule. ENOENT for an unknown name.
      attribute-set: rule
      flags: [uns-admin-perm]
      do:
        request:
          attributes:
            - name
    -
      name: carry-get
      doc: >-
        Dump the named rules, then the run rules. The ports and networks of a
        run rule are left out if it has more than max-selectors of either.
      attribute-set: rule
      dump:
        reply:
          attributes:
            - name
            - ports
            - network
            - require
            - pid
            - dialect
            - await-standby
    -
      name: carry-run
      doc: >-
        Make a run rule, which is for the calling process and all its later
        descendants. It replaces any that the caller has. E2BIG beyond
        max-run-selectors.
      attribute-set: rule
      do:
        request:
          attributes:
            - ports
            - network
            - require
    -
      name: limits-get
      doc: Get the limits, and how often each has been hit.
      attribute-set: limits
      do:
        reply:
          attributes:
            - user-memory-mb
            - listener-memory-mb
            - implicit-peers
            - user-memory-hits
            - listener-memory-hits
            - implicit-peers-hits
            - backlog-hits
    -
      name: limits-set
      doc: Change the limits that are given. What is in use already stays.
      attribute-set: limits
      flags: [admin-perm]
      do:
        request:
          attributes:
            - user-memory-mb
            - listener-memory-mb
            - implicit-peers
    -
      name: access-get
      doc: Get who has access, and how often it was refused.
      attribute-set: access
      do:
        reply:
          attributes:
            - network
            - group
            - rejected-requests
            - denied-users
    -
      name: access-set
      doc: >-
        Replace the networks and the group. Links and sockets that exist stay.
        E2BIG beyond max-selectors.
      attribute-set: access
      flags: [uns-admin-perm]
      do:
        request:
          attributes:
            - network
            - group
    -
      name: client-get
      doc: Dump the nodes that have connected to this namespace, or tried to.
      attribute-set: client
      dump:
        reply:
          attributes:
            - status
            - accepted
            - rejected
            - rejection
            - traffic
    -
      name: socket-kill
      doc: >-
        Abort the connection of a socket, stop its listening, or reset a TCP
        connection that a rule matched. A target that is no longer in use is
        passed over.
      attribute-set: socket
      flags: [uns-admin-perm]
      do:
        request:
          attributes:
            - target
    -
      name: drain-add
      doc: >-
        Tell the clients of a local address to wait for its next holder. That
        ends when the address is removed. EADDRNOTAVAIL if this node lacks it;
        ENOSPC beyond 256 drains.
      attribute-set: drain
      flags: [uns-admin-perm]
      do:
        request: &drain
          attributes:
            - address
    -
      name: drain-del
      doc: End the drain of an address, if it has one.
      attribute-set: drain
      flags: [uns-admin-perm]
      do:
        request: *drain
    -
      name: drain-get
      doc: Dump the drained addresses.
      attribute-set: drain
      dump:
        reply: *drain
    -
      name: checkup
      doc: >-
        Send full-size packets both ways, and get the server's report. It must
        follow a ping of knock-port. ECONNREFUSED or EBUSY if the server is not
        ready; EACCES if its allow-list lacks this node; ECONNRESET if it
        rejects requests for another reason; ENOLINK if no data passes; EMSGSIZE
        if only small packets do; EOPNOTSUPP on iWARP; and the errors of a ping.
      attribute-set: checkup
      flags: [admin-perm]
      do:
        request:
          attributes:
            - address
        reply:
          attributes:
            - address
            - draining
            - listeners
            - carried
            - full

mcast-groups:
  list:
    -
      name: events
