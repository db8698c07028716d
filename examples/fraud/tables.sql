CREATE TABLE alerts (payment bigint, card text, cents bigint, at timestamptz);
CREATE TABLE spending (card text PRIMARY KEY, cents bigint);
CREATE TABLE unreadable (place text, reason text, message bytea);
