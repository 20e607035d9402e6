"""What the kernel is checked against: a plain scheduler and classifier, an audit, and generated traces."""
