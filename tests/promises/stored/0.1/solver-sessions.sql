BEGIN TRANSACTION;
CREATE TABLE solver_sessions (id TEXT PRIMARY KEY, revision INTEGER NOT NULL, state TEXT);
INSERT INTO "solver_sessions" VALUES('kept',1,'{"values":{"V":{"value":12,"source":"user"},"R":{"value":6,"source":"user"}},"revision":1,"version":1}');
COMMIT;
