CREATE TABLE public.user_memory_audit (
    user_id text NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    kind text NOT NULL,
    key text NOT NULL,
    action text NOT NULL,
    role text DEFAULT CURRENT_USER NOT NULL
);
CREATE TABLE public.user_memory_cache (
    user_id text NOT NULL,
    name text NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.user_memory_leases (
    key bigint NOT NULL,
    holder text NOT NULL,
    ends timestamp with time zone NOT NULL
);
CREATE TABLE public.user_memory_messages (
    user_id text NOT NULL,
    seq bigint NOT NULL,
    record json NOT NULL,
    metadata jsonb
);
CREATE TABLE public.user_memory_records (
    user_id text NOT NULL,
    kind text NOT NULL,
    key text NOT NULL,
    "position" double precision NOT NULL,
    record json NOT NULL,
    metadata jsonb
);
CREATE SEQUENCE public.user_memory_revisions
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE public.user_memory_schema (
    version integer NOT NULL
);
CREATE TABLE public.user_memory_states (
    user_id text NOT NULL,
    key text NOT NULL,
    record json NOT NULL
);
CREATE TABLE public.user_memory_users (
    user_id text NOT NULL,
    state json,
    revision bigint,
    history_revision bigint DEFAULT nextval('public.user_memory_revisions'::regclass) NOT NULL
);
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:14:13.558013+00', 'memory', '2d948930ebb49ee87372', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:14:13.558013+00', 'memory', 'c3b34d3ebfbdbe8a258d', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:14:13.558013+00', 'archive', '46ae024e622608ee7417', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:14:13.558013+00', 'archive', 'e207f8b35927cc5bb882', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:14:13.558013+00', 'archive', '635cccd94f5a832d9240', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:14:13.558013+00', 'archive', '586700fb438d784d144e', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:14:13.57716+00', 'memory', 'eef7245e890e69ab9b2d', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:14:13.57716+00', 'memory', '7c1f08e44a69ddc6e7a1', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:14:13.57716+00', 'archive', 'e50438ed2d8a18f6936a', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:14:13.57716+00', 'archive', '8e0464d99192272322cc', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:14:13.57716+00', 'archive', 'e878ef13e7ad9371a151', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:14:13.57716+00', 'archive', '85887aaaa3fb2406bd61', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('learner', '2026-12-29 23:14:13.603291+00', 'memory', '72bf64a88b493e1e8c09', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:14:13.613572+00', 'memory', '6c0b5f24a7ae9a8c6092', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:14:13.613572+00', 'memory', 'ce583f5ead1aa2fd47bd', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:14:13.613572+00', 'archive', '3a8e21ae3df64ed46734', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:14:13.613572+00', 'archive', '1e7de5dca5e8f81a42e7', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:14:13.613572+00', 'archive', 'e04e914f3c4b22f0f62e', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:14:13.613572+00', 'archive', '2473ce401cf853c974e1', 'added', 'plain');
INSERT INTO public.user_memory_messages VALUES ('learner', 1, '{"id":"b52b027f-d4e6-45ad-ae6a-703c1927fccc","session_id":"default","role":"user","content":"Remember that I keep bees. Remember that [erased].","timestamp":"2026-12-29T23:14:12.038756+00:00","seq":1,"struck":"a766f1d4f1f68fd4a3e2"}
', '{"id": "b52b027f-d4e6-45ad-ae6a-703c1927fccc", "session_id": "default"}');
INSERT INTO public.user_memory_messages VALUES ('notes', 1, '{"id":"0e8c1c89-7625-42a0-bd49-cfd43db2be40","session_id":"s","role":"user","content":"I moved to Bristol","timestamp":"2024-06-01T00:00:00+00:00","seq":1}
', '{"id": "0e8c1c89-7625-42a0-bd49-cfd43db2be40", "session_id": "s"}');
INSERT INTO public.user_memory_messages VALUES ('notes', 2, '{"id":"45e03def-e780-4f69-b21f-cc666f772fbd","session_id":"s","role":"assistant","content":"Congratulations!","timestamp":"2024-06-01T00:00:00+00:00","seq":2}
', '{"id": "45e03def-e780-4f69-b21f-cc666f772fbd", "session_id": "s"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'memory', '2d948930ebb49ee87372', 1, '{"id":"general.11f4f899bc68","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-29T23:14:11.896451+00:00","content":"Lives in Bristol"},"session_id":"default","created_at":"2024-01-01T00:00:00+00:00","updated_at":"2024-06-01T00:00:00+00:00","key":["general","11f4f899bc68"],"version":2}
', '{"id": "general.11f4f899bc68", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'memory', 'c3b34d3ebfbdbe8a258d', 2, '{"id":"general.47f766d15a33@a90901","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-29T23:14:11.910501+00:00","content":"Deploys on Fridays"},"session_id":"default","created_at":"2026-12-29T23:14:11.910601+00:00","updated_at":"2026-12-29T23:14:11.910601+00:00","key":["general","47f766d15a33@a90901"],"project":"web","agent":"coder"}
', '{"id": "general.47f766d15a33@a90901", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'archive', '46ae024e622608ee7417', 1, '{"archive_id":"ea4e4641541c","memory":{"id":"general.11f4f899bc68","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-29T23:14:11.896451+00:00","content":"Lives in Leeds"},"session_id":"default","created_at":"2024-01-01T00:00:00+00:00","updated_at":"2024-01-01T00:00:00+00:00","key":["general","11f4f899bc68"]},"ending":"updated","reason":"updated","ended_at":"2024-06-01T00:00:00+00:00","change":"26ca047a3643","successor":"general.11f4f899bc68","place":0,"written":"2024-01-01T00:00:00.000000Z"}
', '{"id": "general.11f4f899bc68", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'archive', 'e207f8b35927cc5bb882', 2, '{"archive_id":"3c941adf2b6b","memory":{"id":"general.93971a8f28cc","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-29T23:14:11.999649+00:00","content":"Likes jazz"},"session_id":"default","created_at":"2026-12-29T23:14:11.999726+00:00","updated_at":"2026-12-29T23:14:11.999726+00:00","key":["general","93971a8f28cc"]},"ending":"suggested","reason":"for the sample","ended_at":"2026-12-29T23:14:12.021267+00:00","change":"9400b89999c6","place":2,"written":"2026-12-29T23:14:11.999726Z","retired":"2026-12-29T23:14:12.021267Z"}
', '{"id": "general.93971a8f28cc", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'archive', '635cccd94f5a832d9240', 3, '{"archive_id":"d66a4010ec43","memory":{"id":"general.119ace15bdb2","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-29T23:14:12.011956+00:00","content":"Is tired"},"session_id":"default","created_at":"2026-12-29T23:14:12.012051+00:00","updated_at":"2026-12-29T23:14:12.012051+00:00","key":["general","119ace15bdb2"]},"ending":"rejected","reason":"for the sample","ended_at":"2026-12-29T23:14:12.021267+00:00","change":"9400b89999c6","place":3,"written":"2026-12-29T23:14:12.012051Z","retired":"2026-12-29T23:14:12.021267Z"}
', '{"id": "general.119ace15bdb2", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'archive', '586700fb438d784d144e', 4, '{"archive_id":"52ffd95e3535","memory":{"id":"general.637d21e7b8f3","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-29T23:14:12.016127+00:00","content":"Is a wizard"},"session_id":"default","created_at":"2026-12-29T23:14:12.016209+00:00","updated_at":"2026-12-29T23:14:12.016209+00:00","key":["general","637d21e7b8f3"]},"ending":"unlearned","reason":"for the sample","ended_at":"2026-12-29T23:14:12.021267+00:00","change":"9400b89999c6","place":4,"written":"2026-12-29T23:14:12.016209Z","retired":"2026-12-29T23:14:12.021267Z"}
', '{"id": "general.637d21e7b8f3", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', '6468ed8573446ec698d7', 1, '{"id":"bdd4b527b0bc","at":"2026-12-29T23:14:11.897250+00:00","action":"add","reason":"added","written":["general.11f4f899bc68"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', '6b754b2f77235ee31836', 2, '{"id":"26ca047a3643","at":"2026-12-29T23:14:11.900057+00:00","action":"update","reason":"updated","written":["general.11f4f899bc68"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', '4b6dca05215ef4130fcd', 3, '{"id":"ee80b7ef2987","at":"2026-12-29T23:14:11.912057+00:00","action":"add","reason":"added","written":["general.47f766d15a33@a90901"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', 'edd6c25bfd1b14e9b48d', 4, '{"id":"f0cf68efd357","at":"2026-12-29T23:14:12.000409+00:00","action":"add","reason":"added","written":["general.93971a8f28cc"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', '81383bfbb16bfe1892f2', 5, '{"id":"78a2c117bbb9","at":"2026-12-29T23:14:12.013155+00:00","action":"add","reason":"added","written":["general.119ace15bdb2"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', 'd8321597b56250b625d4', 6, '{"id":"213787bf08e8","at":"2026-12-29T23:14:12.017060+00:00","action":"add","reason":"added","written":["general.637d21e7b8f3"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', '981dc42bddc66ba32442', 7, '{"id":"9400b89999c6","at":"2026-12-29T23:14:12.021267+00:00","action":"sample","reason":"one version with each ending of learning","retired":["general.93971a8f28cc","general.119ace15bdb2","general.637d21e7b8f3"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'memory', 'eef7245e890e69ab9b2d', 1, '{"id":"general.info.36c726d2ac4e","content":"Lives in Bristol","session_id":"default","created_at":"2024-01-01T00:00:00+00:00","updated_at":"2024-06-01T00:00:00+00:00","key":["general","info","36c726d2ac4e"],"version":2}
', '{"id": "general.info.36c726d2ac4e", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'memory', '7c1f08e44a69ddc6e7a1', 2, '{"id":"general.info.af6ff9dc9bc0@a90901","content":"Deploys on Fridays","session_id":"default","created_at":"2026-12-29T23:14:11.882303+00:00","updated_at":"2026-12-29T23:14:11.882303+00:00","key":["general","info","af6ff9dc9bc0@a90901"],"project":"web","agent":"coder"}
', '{"id": "general.info.af6ff9dc9bc0@a90901", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'archive', 'e50438ed2d8a18f6936a', 1, '{"archive_id":"24aa69ac71c7","memory":{"id":"general.info.36c726d2ac4e","content":"Lives in Leeds","session_id":"default","created_at":"2024-01-01T00:00:00+00:00","updated_at":"2024-01-01T00:00:00+00:00","key":["general","info","36c726d2ac4e"]},"ending":"updated","reason":"updated","ended_at":"2024-06-01T00:00:00+00:00","change":"d6530cb0b18b","successor":"general.info.36c726d2ac4e","place":0,"written":"2024-01-01T00:00:00.000000Z"}
', '{"id": "general.info.36c726d2ac4e", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'archive', '8e0464d99192272322cc', 2, '{"archive_id":"875415ceb33f","memory":{"id":"general.info.74a0e1008cbe","content":"Likes jazz","session_id":"default","created_at":"2026-12-29T23:14:11.886291+00:00","updated_at":"2026-12-29T23:14:11.886291+00:00","key":["general","info","74a0e1008cbe"]},"ending":"suggested","reason":"for the sample","ended_at":"2026-12-29T23:14:11.894121+00:00","change":"03030f161880","place":2,"written":"2026-12-29T23:14:11.886291Z","retired":"2026-12-29T23:14:11.894121Z"}
', '{"id": "general.info.74a0e1008cbe", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'archive', 'e878ef13e7ad9371a151', 3, '{"archive_id":"798087a77357","memory":{"id":"general.info.24e7e1a7cfe8","content":"Is tired","session_id":"default","created_at":"2026-12-29T23:14:11.888313+00:00","updated_at":"2026-12-29T23:14:11.888313+00:00","key":["general","info","24e7e1a7cfe8"]},"ending":"rejected","reason":"for the sample","ended_at":"2026-12-29T23:14:11.894121+00:00","change":"03030f161880","place":3,"written":"2026-12-29T23:14:11.888313Z","retired":"2026-12-29T23:14:11.894121Z"}
', '{"id": "general.info.24e7e1a7cfe8", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'archive', '85887aaaa3fb2406bd61', 4, '{"archive_id":"086df06b0f70","memory":{"id":"general.info.0aec2b3f46f3","content":"Is a wizard","session_id":"default","created_at":"2026-12-29T23:14:11.890119+00:00","updated_at":"2026-12-29T23:14:11.890119+00:00","key":["general","info","0aec2b3f46f3"]},"ending":"unlearned","reason":"for the sample","ended_at":"2026-12-29T23:14:11.894121+00:00","change":"03030f161880","place":4,"written":"2026-12-29T23:14:11.890119Z","retired":"2026-12-29T23:14:11.894121Z"}
', '{"id": "general.info.0aec2b3f46f3", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '6329f46df5406ee7690f', 1, '{"id":"8363a4818d6d","at":"2026-12-29T23:14:11.878402+00:00","action":"add","reason":"added","written":["general.info.36c726d2ac4e"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '813a80a71c4328881421', 2, '{"id":"d6530cb0b18b","at":"2026-12-29T23:14:11.880535+00:00","action":"update","reason":"updated","written":["general.info.36c726d2ac4e"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', 'e0844705897c167f2ccb', 3, '{"id":"103d633a9712","at":"2026-12-29T23:14:11.882879+00:00","action":"add","reason":"added","written":["general.info.af6ff9dc9bc0@a90901"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '95d7702cb4a4ac4f946b', 4, '{"id":"275dd2e95a16","at":"2026-12-29T23:14:11.886856+00:00","action":"add","reason":"added","written":["general.info.74a0e1008cbe"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', 'ec0749ea1edbf028bddb', 5, '{"id":"ffd22967c8d8","at":"2026-12-29T23:14:11.888816+00:00","action":"add","reason":"added","written":["general.info.24e7e1a7cfe8"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '283623b35cad92745be8', 6, '{"id":"4d915b4511b5","at":"2026-12-29T23:14:11.890556+00:00","action":"add","reason":"added","written":["general.info.0aec2b3f46f3"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', 'b88db0e439c79e8990d1', 7, '{"id":"03030f161880","at":"2026-12-29T23:14:11.894121+00:00","action":"sample","reason":"one version with each ending of learning","retired":["general.info.74a0e1008cbe","general.info.24e7e1a7cfe8","general.info.0aec2b3f46f3"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'memory', '6c0b5f24a7ae9a8c6092', 1, '{"id":"3c1dfcb6-900b-4029-99c5-6166eef3a11e","content":"Lives in Bristol","session_id":"default","created_at":"2024-01-01T00:00:00+00:00","updated_at":"2024-06-01T00:00:00+00:00","version":2}
', '{"id": "3c1dfcb6-900b-4029-99c5-6166eef3a11e", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'memory', 'ce583f5ead1aa2fd47bd', 2, '{"id":"eaa6e5ae-1347-49e0-a0d5-268e837e2911","content":"Deploys on Fridays","session_id":"default","created_at":"2026-12-29T23:14:11.854901+00:00","updated_at":"2026-12-29T23:14:11.854901+00:00","project":"web","agent":"coder"}
', '{"id": "eaa6e5ae-1347-49e0-a0d5-268e837e2911", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'archive', '3a8e21ae3df64ed46734', 1, '{"archive_id":"8dea63022f75","memory":{"id":"3c1dfcb6-900b-4029-99c5-6166eef3a11e","content":"Lives in Leeds","session_id":"default","created_at":"2024-01-01T00:00:00+00:00","updated_at":"2024-01-01T00:00:00+00:00"},"ending":"updated","reason":"updated","ended_at":"2024-06-01T00:00:00+00:00","change":"910b7198a80a","successor":"3c1dfcb6-900b-4029-99c5-6166eef3a11e","place":0,"written":"2024-01-01T00:00:00.000000Z"}
', '{"id": "3c1dfcb6-900b-4029-99c5-6166eef3a11e", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'archive', '1e7de5dca5e8f81a42e7', 2, '{"archive_id":"0396b5deb7f4","memory":{"id":"6232ddfa-4f7d-45f2-98f5-2937747aaac8","content":"Likes jazz","session_id":"default","created_at":"2026-12-29T23:14:11.863293+00:00","updated_at":"2026-12-29T23:14:11.863293+00:00"},"ending":"suggested","reason":"for the sample","ended_at":"2026-12-29T23:14:11.875547+00:00","change":"270f5e6873dd","place":2,"written":"2026-12-29T23:14:11.863293Z","retired":"2026-12-29T23:14:11.875547Z"}
', '{"id": "6232ddfa-4f7d-45f2-98f5-2937747aaac8", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'archive', 'e04e914f3c4b22f0f62e', 3, '{"archive_id":"5a4c203ffd44","memory":{"id":"5311d5c2-45d8-438e-8d19-cab09ce7bdc9","content":"Is tired","session_id":"default","created_at":"2026-12-29T23:14:11.868045+00:00","updated_at":"2026-12-29T23:14:11.868045+00:00"},"ending":"rejected","reason":"for the sample","ended_at":"2026-12-29T23:14:11.875547+00:00","change":"270f5e6873dd","place":3,"written":"2026-12-29T23:14:11.868045Z","retired":"2026-12-29T23:14:11.875547Z"}
', '{"id": "5311d5c2-45d8-438e-8d19-cab09ce7bdc9", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'archive', '2473ce401cf853c974e1', 4, '{"archive_id":"3084f417abe8","memory":{"id":"68e6ae23-74e3-42cc-90f0-b7f9e41499a4","content":"Is a wizard","session_id":"default","created_at":"2026-12-29T23:14:11.871746+00:00","updated_at":"2026-12-29T23:14:11.871746+00:00"},"ending":"unlearned","reason":"for the sample","ended_at":"2026-12-29T23:14:11.875547+00:00","change":"270f5e6873dd","place":4,"written":"2026-12-29T23:14:11.871746Z","retired":"2026-12-29T23:14:11.875547Z"}
', '{"id": "68e6ae23-74e3-42cc-90f0-b7f9e41499a4", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '05d2a0a978ac7eb63a9e', 1, '{"id":"8b254c31f357","at":"2026-12-29T23:14:11.846588+00:00","action":"add","reason":"added","written":["3c1dfcb6-900b-4029-99c5-6166eef3a11e"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '421245ec1418f989ff96', 2, '{"id":"910b7198a80a","at":"2026-12-29T23:14:11.852111+00:00","action":"update","reason":"updated","written":["3c1dfcb6-900b-4029-99c5-6166eef3a11e"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '01914d2638c9aeb2181c', 3, '{"id":"1552312c1ee0","at":"2026-12-29T23:14:11.857137+00:00","action":"add","reason":"added","written":["eaa6e5ae-1347-49e0-a0d5-268e837e2911"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '59b14cf8b32aad40e5c7', 4, '{"id":"65090a3f68ff","at":"2026-12-29T23:14:11.864919+00:00","action":"add","reason":"added","written":["6232ddfa-4f7d-45f2-98f5-2937747aaac8"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', 'bc95f4ed25bf8a3fb315', 5, '{"id":"1c05331be9b2","at":"2026-12-29T23:14:11.869116+00:00","action":"add","reason":"added","written":["5311d5c2-45d8-438e-8d19-cab09ce7bdc9"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '1522cae10280c290182f', 6, '{"id":"7c770157226a","at":"2026-12-29T23:14:11.872815+00:00","action":"add","reason":"added","written":["68e6ae23-74e3-42cc-90f0-b7f9e41499a4"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', 'ad222e43c03d016f2d10', 7, '{"id":"270f5e6873dd","at":"2026-12-29T23:14:11.875547+00:00","action":"sample","reason":"one version with each ending of learning","retired":["6232ddfa-4f7d-45f2-98f5-2937747aaac8","5311d5c2-45d8-438e-8d19-cab09ce7bdc9","68e6ae23-74e3-42cc-90f0-b7f9e41499a4"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('learner', 'memory', '72bf64a88b493e1e8c09', 1, '{"id":"a3d541e4-e151-47e1-ab85-e0b2d21d3271","content":"I keep bees.","session_id":"default","created_at":"2026-12-29T23:14:12.038756+00:00","updated_at":"2026-12-29T23:14:12.038756+00:00","confidence":1.0,"sources":["b52b027f-d4e6-45ad-ae6a-703c1927fccc"],"origins":["a766f1d4f1f68fd4a3e2"],"learned_by":"offline"}
', '{"id": "a3d541e4-e151-47e1-ab85-e0b2d21d3271", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('learner', 'changes', '87d56b5078cf825f0a33', 1, '{"id":"f59364abe487","at":"2026-12-29T23:14:12.173469+00:00","action":"process","reason":"drawn from messages 1 to 1","written":["a3d541e4-e151-47e1-ab85-e0b2d21d3271"],"made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('learner', 'changes', '03a3d90216e4da359d9a', 2, '{"id":"b66ffcac0fb8","at":"2026-12-29T23:14:12.200728+00:00","action":"erase","reason":"erased for good","made_in":"c2309803"}
', NULL);
INSERT INTO public.user_memory_schema VALUES (1);
INSERT INTO public.user_memory_schema VALUES (2);
INSERT INTO public.user_memory_schema VALUES (3);
INSERT INTO public.user_memory_states VALUES ('advanced', 'ccd0e0423616caa0e3a1', '{"format_version":3,"key":"ccd0e0423616caa0e3a1","name":"plan","version":1,"created_at":"2026-12-29T23:14:11.930365+00:00","updated_at":"2026-12-29T23:14:11.930365+00:00","session_id":null,"project":null,"agent":null,"value":{"step":2}}
');
INSERT INTO public.user_memory_states VALUES ('cards', 'ccd0e0423616caa0e3a1', '{"format_version":3,"key":"ccd0e0423616caa0e3a1","name":"plan","version":1,"created_at":"2026-12-29T23:14:11.884784+00:00","updated_at":"2026-12-29T23:14:11.884784+00:00","session_id":null,"project":null,"agent":null,"value":{"step":2}}
');
INSERT INTO public.user_memory_states VALUES ('notes', 'ccd0e0423616caa0e3a1', '{"format_version":3,"key":"ccd0e0423616caa0e3a1","name":"plan","version":1,"created_at":"2026-12-29T23:14:11.860815+00:00","updated_at":"2026-12-29T23:14:11.860815+00:00","session_id":null,"project":null,"agent":null,"value":{"step":2}}
');
INSERT INTO public.user_memory_users VALUES ('advanced', '{"layout":"advanced_json_cards","mode":"advanced_json_cards","extra":{},"kept_apart":{},"spent_origins":[],"progress":{"seals":"hOwYUBePYMLEx4rpjz+Zokv4jvrMhDo+1l+XyTnaOkNG23SC","migrated":"6a4514bf47bed3430cde","migrated_from":"4d751f78a4d39e82d549"},"edited":{"general.11f4f899bc68":"2026-12-29T23:14:11.900057Z"},"erasures":{},"learned":{},"unreadable":[]}
', 1, 2);
INSERT INTO public.user_memory_users VALUES ('cards', '{"layout":"json_cards","mode":"json_cards","extra":{},"kept_apart":{},"spent_origins":[],"progress":{"seals":"jSLEOwywsUa2+VSX0XZWUR39Kfpw64tFYE4DinFU0QBSwvMI","migrated":"6153fd254a6984669ba1","migrated_from":"4d751f78a4d39e82d549"},"edited":{"general.info.36c726d2ac4e":"2026-12-29T23:14:11.880535Z"},"erasures":{},"learned":{},"unreadable":[]}
', 3, 4);
INSERT INTO public.user_memory_users VALUES ('erased', '{"layout":"notes","mode":"notes","extra":{},"kept_apart":{},"spent_origins":["0d3e12c0604da4535efd"],"progress":{"vacated":true,"migrated":"7b8f35e8a293522fbefe","migrated_from":"4d751f78a4d39e82d549"},"edited":{},"erasures":{"da2fbfb53a0a":["0708792d7544872bbd54"]},"learned":{},"unreadable":[]}
', 5, 6);
INSERT INTO public.user_memory_users VALUES ('learner', '{"layout":"notes","mode":"notes","extra":{},"kept_apart":{},"spent_origins":["763531ceda6986a0d171","754b11d13781cb8ab89e","a766f1d4f1f68fd4a3e2"],"progress":{"processed":1,"checked":[1,"17d0df71e622bd3c98ce"],"seals":"Bhwsc8Mq","summarised":1,"migrated":"a9b1d57afbd550e547b6","migrated_from":"4d751f78a4d39e82d549"},"edited":{},"erasures":{"eb55bd948263":["49b97cd3fe3fa01b729e","cd62d5976b2c0912c589"]},"learned":{"here":"HWTAmXrI"},"unreadable":[]}
', 8, 7);
INSERT INTO public.user_memory_users VALUES ('notes', '{"layout":"notes","mode":"notes","extra":{},"kept_apart":{},"spent_origins":[],"progress":{"seals":"yd5zBrjIs9uknhtLGom59g51yTFhmOUOi1dIErdFKcSKEa7z","migrated":"91fdc23566540695e2d5","migrated_from":"4d751f78a4d39e82d549"},"edited":{"3c1dfcb6-900b-4029-99c5-6166eef3a11e":"2026-12-29T23:14:11.852111Z"},"erasures":{},"learned":{},"unreadable":[]}
', 11, 10);
SELECT pg_catalog.setval('public.user_memory_revisions', 12, true);
ALTER TABLE ONLY public.user_memory_cache
    ADD CONSTRAINT user_memory_cache_pkey PRIMARY KEY (user_id, name);
ALTER TABLE ONLY public.user_memory_leases
    ADD CONSTRAINT user_memory_leases_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.user_memory_messages
    ADD CONSTRAINT user_memory_messages_pkey PRIMARY KEY (user_id, seq);
ALTER TABLE ONLY public.user_memory_records
    ADD CONSTRAINT user_memory_records_pkey PRIMARY KEY (user_id, kind, key);
ALTER TABLE ONLY public.user_memory_schema
    ADD CONSTRAINT user_memory_schema_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.user_memory_states
    ADD CONSTRAINT user_memory_states_pkey PRIMARY KEY (user_id, key);
ALTER TABLE ONLY public.user_memory_users
    ADD CONSTRAINT user_memory_users_pkey PRIMARY KEY (user_id);
CREATE INDEX user_memory_audit_user_id_at_idx ON public.user_memory_audit USING btree (user_id, at);
CREATE INDEX user_memory_messages_metadata_idx ON public.user_memory_messages USING gin (metadata jsonb_path_ops);
CREATE INDEX user_memory_records_metadata_idx ON public.user_memory_records USING gin (metadata jsonb_path_ops);
