-- Without it, showing a memory reads all of the org's conflicts to find those that point at it.
CREATE INDEX unsettled_conflicts_by_target ON links (org_id, to_id) WHERE kind = 'contradicts' AND NOT settled;
