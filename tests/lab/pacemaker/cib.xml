<!-- SPDX-License-Identifier: GPL-2.0 -->
<configuration>
  <crm_config>
    <cluster_property_set id="options">
      <nvpair id="no-fencing" name="stonith-enabled" value="false"/>
    </cluster_property_set>
  </crm_config>
  <nodes>
    <node id="1" uname="oss1"/>
    <node id="2" uname="oss2"/>
  </nodes>
  <resources>
    <group id="service">
      <primitive id="vip" class="ocf" provider="heartbeat" type="IPaddr2">
        <instance_attributes id="vip-parameters">
          <nvpair id="vip-ip" name="ip" value="192.0.2.100"/>
          <nvpair id="vip-netmask" name="cidr_netmask" value="24"/>
          <nvpair id="vip-nic" name="nic" value="@INTERFACE@"/>
        </instance_attributes>
        <operations>
          <op id="vip-monitor" name="monitor" interval="30s"/>
        </operations>
      </primitive>
      <primitive id="drain" class="ocf" provider="rdmasock" type="drain">
        <instance_attributes id="drain-parameters">
          <nvpair id="drain-ip" name="ip" value="192.0.2.100"/>
        </instance_attributes>
        <operations>
          <op id="drain-monitor" name="monitor" interval="30s"/>
        </operations>
      </primitive>
      <meta_attributes id="service-meta">
        <nvpair id="service-fails-back" name="resource-stickiness" value="0"/>
      </meta_attributes>
    </group>
  </resources>
  <constraints>
    <rsc_location id="service-home" rsc="service" node="oss2" score="100"/>
  </constraints>
  <op_defaults>
    <meta_attributes id="operations">
      <nvpair id="slow-guests" name="timeout" value="180s"/>
    </meta_attributes>
  </op_defaults>
</configuration>
