/* SPDX-License-Identifier: GPL-2.0 */
/* Included by helpers.h alone. */

RSK_RDMA(struct page *rsk_alloc_pages_node(int node, gfp_t gfp, unsigned int order),
	 return alloc_pages_node(node, gfp, order))
RSK_RDMA(void *rsk_kmalloc_node(size_t size, gfp_t gfp, int node),
	 return kmalloc_node(size, gfp, node))
RSK_RDMA(bool rsk_node_online(unsigned int node), return node < MAX_NUMNODES && node_online(node))
RSK_RDMA(void *rsk_zero_page_address(void), return page_address(ZERO_PAGE(0)))
RSK_RDMA(int rsk_ibdev_to_node(struct ib_device *device), return ibdev_to_node(device))
RSK_RDMA(int rsk_ib_width_enum_to_int(u8 width), return ib_width_enum_to_int(width))
RSK_RDMA(enum rdma_driver_id rsk_ibdev_driver(const struct ib_device *device),
	 return device->ops.driver_id)
RSK_RDMA(bool rsk_rdma_protocol_roce(const struct ib_device *device, u32 port),
	 return rdma_protocol_roce(device, port))
RSK_RDMA(bool rsk_rdma_protocol_iwarp(const struct ib_device *device, u32 port),
	 return rdma_protocol_iwarp(device, port))

RSK_RDMA(u8 rsk_iboe_get_mtu(const struct net_device *dev), return iboe_get_mtu(READ_ONCE(dev->mtu)))
/* ib_dma_map_single(), with the same address for an error on every device. */
RSK_RDMA(u64 rsk_ib_dma_map_single(struct ib_device *device, void *start, size_t len,
				   enum dma_data_direction direction),
	 u64 address = ib_dma_map_single(device, start, len, direction);
	 return ib_dma_mapping_error(device, address) ? U64_MAX : address)
/* ib_dma_unmap_single(), but for its sync, which would undo what the processor has written since. */
RSK_RDMA(void rsk_ib_dma_unmap_unsynced(struct ib_device *device, u64 address, size_t len,
					enum dma_data_direction direction),
	 if (!ib_uses_virt_dma(device))
		dma_unmap_single_attrs(device->dma_device, address, len, direction,
				       DMA_ATTR_SKIP_CPU_SYNC))
RSK_RDMA(void rsk_ib_dma_sync_single_for_cpu(struct ib_device *device, u64 address, size_t len,
					     enum dma_data_direction direction),
	 ib_dma_sync_single_for_cpu(device, address, len, direction))
RSK_RDMA(void rsk_ib_dma_sync_single_for_device(struct ib_device *device, u64 address, size_t len,
						enum dma_data_direction direction),
	 ib_dma_sync_single_for_device(device, address, len, direction))
/* Makes an entry stand for a range that is mapped already. */
RSK_RDMA(void rsk_sg_set_dma(struct scatterlist *sg, u64 address, unsigned int len),
	 sg_dma_address(sg) = address;
	 sg_dma_len(sg) = len)
RSK_RDMA(void rsk_ib_update_fast_reg_key(struct ib_mr *mr, u8 key), ib_update_fast_reg_key(mr, key))

RSK_RDMA(int rsk_ib_post_send(struct ib_qp *qp, const struct ib_send_wr *wr),
	 return ib_post_send(qp, wr, NULL))
RSK_RDMA(int rsk_ib_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr),
	 return ib_post_recv(qp, wr, NULL))
RSK_RDMA(int rsk_ib_poll_cq(struct ib_cq *cq, int count, struct ib_wc *wc),
	 return ib_poll_cq(cq, count, wc))
RSK_RDMA(int rsk_ib_req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags),
	 return ib_req_notify_cq(cq, flags))
