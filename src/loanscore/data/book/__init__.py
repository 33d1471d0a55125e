"""A lender's own book: its origination tables and monthly servicing extracts."""
