CREATE TABLE customers (card text PRIMARY KEY, name text, usual int);
ALTER TABLE customers REPLICA IDENTITY FULL;
CREATE TABLE alerts (id bigint, name text, cents bigint, usual int, risk double precision);
