# SPDX-License-Identifier: GPL-2.0
"""The kernel's own storage clients, with servers that can stand in for each other."""

from rdmalab import Node

HOME = "/run/rdmasock-bench"
NVME, NFS_RDMA, NFS_TCP = "nvme-rdma", "NFS/RDMA", "NFS/TCP"
NQN = "nqn.2014-08.org.nvmexpress:uuid:5d0c6f0e-6b0b-4f57-9a55-0c1f6a1d7e01"
NAMESPACE = "5d0c6f0e-6b0b-4f57-9a55-0c1f6a1d7e02"
NVME_PORT, NFS_RDMA_PORT = 4420, 20049
SUBSYSTEM = f"/sys/kernel/config/nvmet/subsystems/{NQN}"
TARGET = f"/sys/kernel/config/nvmet/ports/{NVME_PORT}"


def serve(node: Node, client: Node, mark: int, megabytes: int = 4) -> None:
    """Exports 1 MiB of the byte `mark`, as a disk and as a file in so many megabytes."""
    # mkfs gives the file the same inode and generation everywhere, and so the same NFS handle.
    node.run(f"""set -e
        modprobe --all loop nfsd rpcrdma nvmet-rdma
        mkdir -p {HOME}/{{tree,export}}; cd {HOME}
        head -c 1M /dev/zero | tr '\\0' '\\{mark:o}' >tree/data
        mkfs.ext4 -q -O ^has_journal -d tree image {megabytes}M
        mount -o loop image export

        mount -t nfsd nfsd /proc/fs/nfsd
        rpcbind
        exportfs -o rw,no_root_squash,fsid=1,insecure,no_subtree_check \
            {client.address}:{HOME}/export
        rpc.mountd
        rpc.nfsd --no-nfs-version 4 --rdma={NFS_RDMA_PORT}

        mount -t configfs config /sys/kernel/config
        mkdir {SUBSYSTEM} {SUBSYSTEM}/namespaces/1 {TARGET}
        cd {SUBSYSTEM}
        echo 1 >attr_allow_any_host; echo bench >attr_serial
        cd namespaces/1
        echo {NAMESPACE} >device_uuid; echo 1 >buffered_io
        echo -n {HOME}/tree/data >device_path; echo 1 >enable
        cd {TARGET}
        echo rdma >addr_trtype; echo ipv4 >addr_adrfam
        echo 0.0.0.0 >addr_traddr; echo {NVME_PORT} >addr_trsvcid
        ln -s {SUBSYSTEM} subsystems/""")


def mount(client: Node, address: str, subject: str) -> str:
    """Mounts the export by NFS/RDMA, or for any other subject by TCP. Returns the file's path."""
    name, options = ("rdma", f",port={NFS_RDMA_PORT}") if subject == NFS_RDMA else ("tcp", "")
    client.run(f"""set -e
        modprobe --all nfsv3 rpcrdma
        mkdir -p {HOME}/{name}
        mount -t nfs -o vers=3,nolock,proto={name}{options} \
            {address}:{HOME}/export {HOME}/{name}""")
    return f"{HOME}/{name}/data"


def unmount(client: Node) -> None:
    client.run("umount --internal-only --all --types nfs")


def attach(client: Node, address: str) -> dict[str, str]:
    """Returns the path that each client reads."""
    files = {subject: mount(client, address, subject) for subject in (NFS_RDMA, NFS_TCP)}
    disk = client.run(f"""set -e
        modprobe nvme-rdma
        nvme connect -t rdma -a {address} -s {NVME_PORT} -n {NQN} >&2
        shopt -s extglob
        until grep -ls {NAMESPACE} /sys/block/nvme+([0-9])n+([0-9])/uuid; do sleep 0.1; done
        """).split("/")[3]
    return {NVME: f"/dev/{disk}"} | files


def detach(client: Node) -> None:
    client.run(f"nvme disconnect -n {NQN}")
    unmount(client)
