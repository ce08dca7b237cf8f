BEGIN TRANSACTION;
CREATE TABLE solver_sessions (id TEXT PRIMARY KEY, revision INTEGER NOT NULL, state TEXT);
INSERT INTO "solver_sessions" VALUES('kept',1,'{"values":{"flow":{"value":3,"source":"user"},"volume":{"value":1000,"source":"user"},"rent":{"value":540,"source":"user"},"readings[0]":{"value":8,"source":"user"}},"revision":1,"version":1}');
COMMIT;
