"""Agency files, users' tables, the lake, outcomes and the simulator."""
