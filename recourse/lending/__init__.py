"""What a lender sends and keeps: reasons, notices, records and audits."""
