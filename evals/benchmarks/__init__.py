"""The built-in benchmarks. Each folder is an ordinary task; the catalog says where its rows come from."""
