"""Where brokers register, elect a controller and store the cluster's metadata."""
