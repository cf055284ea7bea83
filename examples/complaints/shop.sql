-- Money is in cents, and times are UTC.
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, arbitration_id TEXT);
CREATE TABLE IF NOT EXISTS payments (
    id INTEGER PRIMARY KEY, order_id TEXT, cents INTEGER, paid_at TEXT, address TEXT
);
-- A key covers retries of one request. This primary key covers a second complaint.
CREATE TABLE IF NOT EXISTS refunds (
    payment_id INTEGER PRIMARY KEY, cents INTEGER, arbitration_id TEXT
);

INSERT OR IGNORE INTO payments VALUES
    (1, 'ORD-1001', 19900, '2026-03-02 10:15:00', '203.0.113.7'),
    (2, 'ORD-1001', 19900, '2026-03-02 10:15:03', '203.0.113.7'),
    (3, 'ORD-1002',  5900, '2026-03-02 11:00:00', '203.0.113.8'),
    (4, 'ORD-1002',  5900, '2026-03-02 11:12:00', '203.0.113.8'),
    (5, 'ORD-1003',  8800, '2026-03-03 09:30:00', '203.0.113.9'),
    (6, 'ORD-1003',  8800, '2026-03-03 09:30:02', '198.51.100.4'),
    (7, 'ORD-1004',  2500, '2026-03-04 16:45:00', '203.0.113.10'),
    (8, 'ORD-1005', 30000, '2026-03-05 12:00:00', '203.0.113.11'),
    (9, 'ORD-1005', 30000, '2026-04-05 12:00:00', '203.0.113.11');
INSERT OR IGNORE INTO orders (id) SELECT order_id FROM payments;
COMMIT;
