CREATE TABLE accounts (name text PRIMARY KEY, plan text, terms json);
CREATE TABLE api_keys (token_sha256 text PRIMARY KEY, account text REFERENCES accounts);

INSERT INTO accounts VALUES ('acme', 'pro', '{"words": {"rate": "5000000/month", "anchor": "2026-01-09"}}');
INSERT INTO api_keys VALUES (encode(sha256('acme-key'), 'hex'), 'acme');
