# SPDX-License-Identifier: GPL-2.0
# Each alert is silent at first, and then fires for just one series.
rule_files: [../../system/monitoring/alerts.yml]
tests:
  - name: RdmasockPeerDown
    input_series:
      - series: rdmasock_peer_state{instance="node",peer="oss",state="down"}
        values: 0 1x5
      - series: rdmasock_peer_implicit{instance="node",peer="oss"}
        values: 0x6
      - series: rdmasock_peer_waiters{instance="node",peer="oss"}
        values: 0x6
      - series: rdmasock_peer_state{instance="node",peer="stray",state="down"}
        values: 1x6
      - series: rdmasock_peer_implicit{instance="node",peer="stray"}
        values: 1x6
      - series: rdmasock_peer_waiters{instance="node",peer="stray"}
        values: 0x6
    alert_rule_test:
      - alertname: RdmasockPeerDown
        eval_time: 1m
      - alertname: RdmasockPeerDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: node, peer: oss, state: down, severity: critical}
            exp_annotations:
              summary: "node has lost the server oss."
  - name: RdmasockOnFallback
    input_series:
      - series: rdmasock_peer_address_index{instance="node",peer="oss"}
        values: 0 1x9
      - series: rdmasock_peer_state{instance="node",peer="oss",state="up"}
        values: 1x10
      - series: rdmasock_peer_address_index{instance="node",peer="sought"}
        values: 1x10
      - series: rdmasock_peer_state{instance="node",peer="sought",state="up"}
        values: 0x10
    alert_rule_test:
      - alertname: RdmasockOnFallback
        eval_time: 4m
      - alertname: RdmasockOnFallback
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: node, peer: oss, severity: warning}
            exp_annotations:
              summary: "node uses a fallback address of oss."
  - name: RdmasockLinksOnSeveralAddresses
    input_series:
      - series: rdmasock_peer_address_links{instance="node",peer="oss",address="192.0.2.11"}
        values: 2x20
      - series: rdmasock_peer_address_links{instance="node",peer="oss",address="192.0.2.12"}
        values: 0x9 1x10
    alert_rule_test:
      - alertname: RdmasockLinksOnSeveralAddresses
        eval_time: 9m
      - alertname: RdmasockLinksOnSeveralAddresses
        eval_time: 17m
        exp_alerts:
          - exp_labels: {instance: node, peer: oss, severity: warning}
            exp_annotations:
              summary: "node has links to more than one address of oss."
  - name: RdmasockPathDown
    input_series:
      - series: rdmasock_path_down{instance="node",peer="oss",interface="eth1",remote="203.0.113.11"}
        values: 0 1x5
      - series: rdmasock_path_down{instance="node",peer="oss",interface="eth0",remote="192.0.2.11"}
        values: 0x2 1 1 0 0
      - series: rdmasock_peer_links{instance="node",peer="oss"}
        values: 4x6
      - series: rdmasock_path_down{instance="node",peer="idle",interface="eth1",remote="203.0.113.12"}
        values: 1x6
      - series: rdmasock_peer_links{instance="node",peer="idle"}
        values: 0x6
    alert_rule_test:
      - alertname: RdmasockPathDown
        eval_time: 2m
      - alertname: RdmasockPathDown
        eval_time: 4m
        exp_alerts:
          - exp_labels:
              {instance: node, peer: oss, interface: eth1, remote: 203.0.113.11, severity: warning}
            exp_annotations:
              summary: "node has lost the path from eth1 to 203.0.113.11 of oss."
  - name: RdmasockPeerFlapping
    input_series:
      - series: rdmasock_peer_losses_total{instance="node",peer="oss"}
        values: 0x9 1x9 2+1x5
    alert_rule_test:
      - alertname: RdmasockPeerFlapping
        eval_time: 19m
      - alertname: RdmasockPeerFlapping
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: node, peer: oss, severity: warning}
            exp_annotations:
              summary: "node keeps losing oss."
  - name: RdmasockClientLost
    input_series:
      - series: rdmasock_clients_lost_total{instance="node"}
        values: 4x14 5x5
    alert_rule_test:
      - alertname: RdmasockClientLost
        eval_time: 14m
      - alertname: RdmasockClientLost
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: node, severity: warning}
            exp_annotations:
              summary: "node has lost a client. Run rdmasock clients there."
  - name: RdmasockRefusing
    input_series:
      - series: rdmasock_refusals_total{instance="node",by="user-memory"}
        values: 4x14 5x5
      - series: rdmasock_refusals_total{instance="node",by="allow"}
        values: 9x20
    alert_rule_test:
      - alertname: RdmasockRefusing
        eval_time: 14m
      - alertname: RdmasockRefusing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: node, by: user-memory, severity: warning}
            exp_annotations:
              summary: "user-memory refuses connections on node."
  - name: RdmasockOnTcp
    input_series:
      - series: rdmasock_carry_connections{instance="node",transport="tcp",reason="unreachable"}
        values: 3x15
      - series: rdmasock_carry_connections{instance="node",transport="tcp",reason="refused"}
        values: 3x15
    alert_rule_test:
      - alertname: RdmasockOnTcp
        eval_time: 9m
      - alertname: RdmasockOnTcp
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: node, reason: unreachable, severity: warning}
            exp_annotations:
              summary: "Connections of node stay on TCP: unreachable."
