"""Analysis in other processes: the pools that supervise workers, the workers' loops, and the protocol between them."""
