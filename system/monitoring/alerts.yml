# SPDX-License-Identifier: GPL-2.0
# Alert rules for the output of `rdmasock metrics`.
groups:
  - name: rdmasock
    rules:
      # An implicit peer that no connect waits for may be one that nobody wants.
      - alert: RdmasockPeerDown
        expr: >-
          rdmasock_peer_state{state="down"} == 1 unless on (instance, peer)
          (rdmasock_peer_implicit == 1 and rdmasock_peer_waiters == 0)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.instance }} has lost the server {{ $labels.peer }}.
      - alert: RdmasockOnFallback
        expr: >-
          rdmasock_peer_address_index > 0 and on (instance, peer) rdmasock_peer_state{state="up"}
          == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }} uses a fallback address of {{ $labels.peer }}.
      - alert: RdmasockLinksOnSeveralAddresses
        expr: >-
          count by (instance, peer) (rdmasock_peer_address_links > 0) > 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }} has links to more than one address of {{ $labels.peer }}.
      # Streams go on over the other paths, so no program will report this.
      # A peer with no links does not probe its paths, so their states may be out of date.
      - alert: RdmasockPathDown
        expr: >-
          rdmasock_path_down == 1 and on (instance, peer) rdmasock_peer_links > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }} has lost the path from {{ $labels.interface }} to
            {{ $labels.remote }} of {{ $labels.peer }}.
      - alert: RdmasockPeerFlapping
        expr: >-
          increase(rdmasock_peer_losses_total[30m]) > 3
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }} keeps losing {{ $labels.peer }}.
      - alert: RdmasockClientLost
        expr: >-
          increase(rdmasock_clients_lost_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }} has lost a client. Run rdmasock clients there.
      - alert: RdmasockRefusing
        expr: >-
          increase(rdmasock_refusals_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.by }} refuses connections on {{ $labels.instance }}.
      # The other reasons are usual in a fleet that is part TCP.
      - alert: RdmasockOnTcp
        expr: >-
          sum by (instance, reason) (rdmasock_carry_connections{transport="tcp",
          reason=~"no-device|unreachable|no-memory|link-failed"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            Connections of {{ $labels.instance }} stay on TCP: {{ $labels.reason }}.
