"""Attribution: a second pass over any schedule, which gives each waiting second its cause."""
