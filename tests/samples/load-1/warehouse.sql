BEGIN TRANSACTION;
CREATE TABLE "etlsched_applied" (target TEXT PRIMARY KEY, sequence BIGINT, record TEXT);
INSERT INTO "etlsched_applied" VALUES('t',5,'{"format":1,"owner":"shop.capture","sequence":5,"extracted_at":"2027-01-04T21:09:20.704608Z","key":["id"],"columns":["id","status","seen"],"types":{"id":"","status":"","seen":""}}');
CREATE TABLE "t" ("id" , "status" , "seen" );
INSERT INTO "t" VALUES('007','new',1);
INSERT INTO "t" VALUES('8','new',1);
CREATE UNIQUE INDEX "etlsched_t_key" ON "t" ("id");
COMMIT;
