"""What data must look like: fields, agency layouts, row schemas and batch suites."""
