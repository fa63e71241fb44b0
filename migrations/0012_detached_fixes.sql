-- The memories that someone has said do not fix this failure, though they may quote it or fix a similar one.
ALTER TABLE failures ADD detached_ids text[];
