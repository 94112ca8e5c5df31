<!-- SPDX-License-Identifier: GPL-2.0 -->
<!-- An NFS server on a shared disk. The resources start in this order, and stop in reverse. -->
<group id="nfs">
  <primitive id="nfs-disk" class="ocf" provider="heartbeat" type="Filesystem">
    <instance_attributes id="nfs-disk-parameters">
      <nvpair id="nfs-disk-device" name="device" value="--label=share"/>
      <nvpair id="nfs-disk-directory" name="directory" value="/srv/share"/>
      <nvpair id="nfs-disk-fstype" name="fstype" value="ext4"/>
    </instance_attributes>
    <operations>
      <op id="nfs-disk-start" name="start" interval="0" timeout="120s"/>
      <op id="nfs-disk-stop" name="stop" interval="0" timeout="120s"/>
      <op id="nfs-disk-monitor" name="monitor" interval="60s" timeout="60s"/>
    </operations>
  </primitive>
  <!-- Not systemd:nfs-server, whose start Pacemaker 3.0.0 fails if the units before it are slow. -->
  <primitive id="nfs-server" class="ocf" provider="heartbeat" type="nfsserver">
    <instance_attributes id="nfs-server-parameters">
      <nvpair id="nfs-server-version" name="nfsv4_only" value="true"/>
    </instance_attributes>
    <operations>
      <op id="nfs-server-start" name="start" interval="0" timeout="120s"/>
      <op id="nfs-server-stop" name="stop" interval="0" timeout="120s"/>
      <op id="nfs-server-monitor" name="monitor" interval="60s" timeout="60s"/>
    </operations>
  </primitive>
  <primitive id="nfs-vip" class="ocf" provider="heartbeat" type="IPaddr2">
    <instance_attributes id="nfs-vip-parameters">
      <nvpair id="nfs-vip-ip" name="ip" value="192.0.2.100"/>
      <nvpair id="nfs-vip-netmask" name="cidr_netmask" value="24"/>
    </instance_attributes>
    <operations>
      <op id="nfs-vip-monitor" name="monitor" interval="30s"/>
    </operations>
  </primitive>
  <primitive id="nfs-drain" class="ocf" provider="rdmasock" type="drain">
    <instance_attributes id="nfs-drain-parameters">
      <nvpair id="nfs-drain-ip" name="ip" value="192.0.2.100"/>
    </instance_attributes>
    <operations>
      <op id="nfs-drain-start" name="start" interval="0" timeout="30s"/>
      <op id="nfs-drain-stop" name="stop" interval="0" timeout="30s"/>
      <op id="nfs-drain-monitor" name="monitor" interval="30s" timeout="30s"/>
    </operations>
  </primitive>
  <meta_attributes id="nfs-meta">
    <nvpair id="nfs-stays" name="resource-stickiness" value="100"/>
  </meta_attributes>
</group>
