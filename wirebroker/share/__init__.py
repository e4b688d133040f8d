"""A share group's records in flight (KIP-932), and the durable state behind them."""
