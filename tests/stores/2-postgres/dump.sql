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
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:11:27.353118+00', 'memory', '26db620b454249b02c0f', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:11:27.353118+00', 'memory', '6c35d27413fb5aa0ec65', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:11:27.353118+00', 'archive', '3842414f072ec825487e', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:11:27.353118+00', 'archive', '6efa83d3cdd3508eaf97', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:11:27.483489+00', 'memory', '26db620b454249b02c0f', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:11:27.483489+00', 'memory', '6c35d27413fb5aa0ec65', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:11:27.483489+00', 'archive', '7aa294706fa24247c045', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:11:27.483489+00', 'archive', '659a8af368d9db860d08', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:11:27.639939+00', 'memory', 'a0f3273d048ab6231921', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:11:27.639939+00', 'memory', '4092bb3b32e3ba00fc31', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:11:27.639939+00', 'archive', '2bb3af32298cbf7466ad', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:11:27.639939+00', 'archive', '61d08ab71d3c6a5dcf30', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:11:27.639939+00', 'archive', 'e1bb7ae9f96ebf7184ab', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:11:27.639939+00', 'archive', 'b21c43ee14e972cf03ae', 'added', 'plain');
INSERT INTO public.user_memory_messages VALUES ('notes', 1, '{"id":"b6d8b119-cca8-4bd8-9caa-91902403ce0b","session_id":"s","role":"user","content":"I moved to Bristol","timestamp":"2024-06-01T00:00:00+00:00","seq":1}
', '{"id": "b6d8b119-cca8-4bd8-9caa-91902403ce0b", "session_id": "s"}');
INSERT INTO public.user_memory_messages VALUES ('notes', 2, '{"id":"0158ded5-4633-4c86-9685-9a9acd370cc1","session_id":"s","role":"assistant","content":"Congratulations!","timestamp":"2024-06-01T00:00:00+00:00","seq":2}
', '{"id": "0158ded5-4633-4c86-9685-9a9acd370cc1", "session_id": "s"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'memory', '26db620b454249b02c0f', 1, '{"id":"home.place.town","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-25T18:15:32.419333+00:00","content":"Lives in Bristol"},"session_id":"default","created_at":"2024-01-05T00:00:00+00:00","updated_at":"2024-06-01T00:00:00+00:00","tags":["home"],"key":["home","place.town"],"pinned":true,"version":2}
', '{"id": "home.place.town", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'memory', '6c35d27413fb5aa0ec65', 2, '{"id":"tools.python.manager@a90901","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-25T18:15:32.483977+00:00","content":"Uses uv"},"session_id":"default","created_at":"2026-12-25T18:15:32.484032+00:00","updated_at":"2026-12-25T18:15:32.484032+00:00","key":["tools","python.manager@a90901"],"project":"web","agent":"coder"}
', '{"id": "tools.python.manager@a90901", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'archive', '3842414f072ec825487e', 1, '{"archive_id":"7ca348b0ca3a","memory":{"id":"home.place.town","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-25T18:15:32.419333+00:00","content":"Lives in Leeds"},"session_id":"default","created_at":"2024-01-05T00:00:00+00:00","updated_at":"2024-01-05T00:00:00+00:00","tags":["home"],"key":["home","place.town"],"pinned":true},"ending":"updated","reason":"updated","ended_at":"2024-06-01T00:00:00+00:00","change":"bc29f6cdc438","successor":"home.place.town","place":0,"written":"2024-01-05T00:00:00.000000Z"}
', '{"id": "home.place.town", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'archive', '6efa83d3cdd3508eaf97', 2, '{"archive_id":"4398e32729a5","memory":{"id":"hobby.sport.boat","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-25T18:15:32.436549+00:00","content":"Rows"},"session_id":"default","created_at":"2026-12-25T18:15:32.436631+00:00","updated_at":"2026-12-25T18:15:32.436631+00:00","key":["hobby","sport.boat"],"expires_at":"2999-01-01T23:59:59.999999+00:00","confidence":0.5},"ending":"deleted","reason":"deleted","ended_at":"2026-12-25T18:15:32.455922+00:00","change":"4958bfd4e8bf","place":2,"written":"2026-12-25T18:15:32.436631Z","retired":"2026-12-25T18:15:32.455922Z"}
', '{"id": "hobby.sport.boat", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', 'bb51797fa4731d87cb21', 1, '{"id":"1cd2e2864d32","at":"2026-12-25T18:15:32.419939+00:00","action":"add","reason":"added","written":["home.place.town"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', '10303583f761f0ca4a3d', 2, '{"id":"c383812fca2b","at":"2026-12-25T18:15:32.437213+00:00","action":"add","reason":"added","written":["hobby.sport.boat"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', '39b50a048f10ed31f0d2', 3, '{"id":"bc29f6cdc438","at":"2026-12-25T18:15:32.439922+00:00","action":"update","reason":"updated","written":["home.place.town"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', 'bd20b226bd4eed828c09', 4, '{"id":"4958bfd4e8bf","at":"2026-12-25T18:15:32.455922+00:00","action":"delete","reason":"deleted","retired":["hobby.sport.boat"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', '22c3264240085200a2e4', 5, '{"id":"d7b4984c3901","at":"2026-12-25T18:15:32.484572+00:00","action":"add","reason":"added","written":["tools.python.manager@a90901"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'memory', '26db620b454249b02c0f', 1, '{"id":"home.place.town","content":"Lives in Bristol","session_id":"default","created_at":"2024-01-05T00:00:00+00:00","updated_at":"2024-06-01T00:00:00+00:00","tags":["home"],"key":["home","place","town"],"pinned":true,"version":2}
', '{"id": "home.place.town", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'memory', '6c35d27413fb5aa0ec65', 2, '{"id":"tools.python.manager@a90901","content":"Uses uv","session_id":"default","created_at":"2026-12-25T18:15:32.397181+00:00","updated_at":"2026-12-25T18:15:32.397181+00:00","key":["tools","python","manager@a90901"],"project":"web","agent":"coder"}
', '{"id": "tools.python.manager@a90901", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'archive', '7aa294706fa24247c045', 1, '{"archive_id":"606d69705ffe","memory":{"id":"home.place.town","content":"Lives in Leeds","session_id":"default","created_at":"2024-01-05T00:00:00+00:00","updated_at":"2024-01-05T00:00:00+00:00","tags":["home"],"key":["home","place","town"],"pinned":true},"ending":"updated","reason":"updated","ended_at":"2024-06-01T00:00:00+00:00","change":"88efe0a6be15","successor":"home.place.town","place":0,"written":"2024-01-05T00:00:00.000000Z"}
', '{"id": "home.place.town", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'archive', '659a8af368d9db860d08', 2, '{"archive_id":"c78bec826901","memory":{"id":"hobby.sport.boat","content":"Rows","session_id":"default","created_at":"2026-12-25T18:15:32.343223+00:00","updated_at":"2026-12-25T18:15:32.343223+00:00","key":["hobby","sport","boat"],"expires_at":"2999-01-01T23:59:59.999999+00:00","confidence":0.5},"ending":"deleted","reason":"deleted","ended_at":"2026-12-25T18:15:32.368198+00:00","change":"8fceda77067c","place":2,"written":"2026-12-25T18:15:32.343223Z","retired":"2026-12-25T18:15:32.368198Z"}
', '{"id": "hobby.sport.boat", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '3b203482d5e2ab14f451', 1, '{"id":"22e1370f938e","at":"2026-12-25T18:15:32.328173+00:00","action":"add","reason":"added","written":["home.place.town"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '99a0f13554421e7f30e0', 2, '{"id":"80b10ed7300e","at":"2026-12-25T18:15:32.343751+00:00","action":"add","reason":"added","written":["hobby.sport.boat"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '3ff665e7c5ec4b0afdb9', 3, '{"id":"88efe0a6be15","at":"2026-12-25T18:15:32.356483+00:00","action":"update","reason":"updated","written":["home.place.town"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '52e86ef943e2754cd8ad', 4, '{"id":"8fceda77067c","at":"2026-12-25T18:15:32.368198+00:00","action":"delete","reason":"deleted","retired":["hobby.sport.boat"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '176f6010f4ff65963ea5', 5, '{"id":"8ebc204e0920","at":"2026-12-25T18:15:32.397770+00:00","action":"add","reason":"added","written":["tools.python.manager@a90901"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'memory', 'a0f3273d048ab6231921', 1, '{"id":"007fc356-f925-4e54-bbd1-60fcaa9c7556","content":"Uses uv","session_id":"default","created_at":"2026-12-25T18:15:32.069231+00:00","updated_at":"2026-12-25T18:15:32.069231+00:00","project":"web","agent":"coder"}
', '{"id": "007fc356-f925-4e54-bbd1-60fcaa9c7556", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'memory', '4092bb3b32e3ba00fc31', 2, '{"id":"b43127a1-c069-4ad3-9cf3-8cfdf362a812","content":"I moved to Bristol","session_id":"s","created_at":"2024-01-05T00:00:00+00:00","updated_at":"2024-06-01T00:00:00+00:00","tags":["home"],"pinned":true,"sources":["b6d8b119-cca8-4bd8-9caa-91902403ce0b"],"origins":["f5e537f850451cd6c6d8"]}
', '{"id": "b43127a1-c069-4ad3-9cf3-8cfdf362a812", "session_id": "s"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'archive', '2bb3af32298cbf7466ad', 1, '{"archive_id":"1fa97bd83bb6","memory":{"id":"c5f48d4f-590c-4308-9466-8598cd51b817","content":"Lives in Leeds","session_id":"default","created_at":"2024-01-05T00:00:00+00:00","updated_at":"2024-01-05T00:00:00+00:00","tags":["home"],"pinned":true},"ending":"updated","reason":"updated","ended_at":"2024-06-01T00:00:00+00:00","change":"9e4f07f0dc07","successor":"c5f48d4f-590c-4308-9466-8598cd51b817","place":0,"written":"2024-01-05T00:00:00.000000Z"}
', '{"id": "c5f48d4f-590c-4308-9466-8598cd51b817", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'archive', '61d08ab71d3c6a5dcf30', 2, '{"archive_id":"0c60e11ad03d","memory":{"id":"11d1cd13-efd4-4070-93b3-87807c508bf9","content":"Rows","session_id":"default","created_at":"2026-12-25T18:15:31.992757+00:00","updated_at":"2026-12-25T18:15:31.992757+00:00","expires_at":"2999-01-01T23:59:59.999999+00:00","confidence":0.5},"ending":"deleted","reason":"deleted","ended_at":"2026-12-25T18:15:32.000035+00:00","change":"64751caa6888","place":2,"written":"2026-12-25T18:15:31.992757Z","retired":"2026-12-25T18:15:32.000035Z"}
', '{"id": "11d1cd13-efd4-4070-93b3-87807c508bf9", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'archive', 'e1bb7ae9f96ebf7184ab', 3, '{"archive_id":"6453245e56d8","memory":{"id":"c5f48d4f-590c-4308-9466-8598cd51b817","content":"Lives in Bristol","session_id":"default","created_at":"2024-01-05T00:00:00+00:00","updated_at":"2024-06-01T00:00:00+00:00","tags":["home"],"pinned":true,"version":2},"ending":"merged","reason":"the same fact in other words","ended_at":"2024-06-01T00:00:00+00:00","change":"812a7fd8d01a","successor":"b43127a1-c069-4ad3-9cf3-8cfdf362a812","place":0,"written":"2026-12-25T18:15:31.997353Z","retired":"2026-12-25T18:15:31.997353Z 2 2026-12-25T18:15:32.299226Z"}
', '{"id": "c5f48d4f-590c-4308-9466-8598cd51b817", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'archive', 'b21c43ee14e972cf03ae', 4, '{"archive_id":"46e0b7d3b4a0","memory":{"id":"b43127a1-c069-4ad3-9cf3-8cfdf362a812","content":"I moved to Bristol","session_id":"s","created_at":"2024-06-01T00:00:00+00:00","updated_at":"2024-06-01T00:00:00+00:00","sources":["b6d8b119-cca8-4bd8-9caa-91902403ce0b"],"origins":["f5e537f850451cd6c6d8"]},"ending":"amended","reason":"its tags or details changed","ended_at":"2024-06-01T00:00:00+00:00","change":"812a7fd8d01a","successor":"b43127a1-c069-4ad3-9cf3-8cfdf362a812","written":"2024-06-01T00:00:00.000000Z"}
', '{"id": "b43127a1-c069-4ad3-9cf3-8cfdf362a812", "session_id": "s"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '70ce21ec442483c428b2', 1, '{"id":"ab9503ad95eb","at":"2026-12-25T18:15:31.975896+00:00","action":"add","reason":"added","written":["c5f48d4f-590c-4308-9466-8598cd51b817"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '7060ba2dbdc61f68d595', 2, '{"id":"19e436f3db27","at":"2026-12-25T18:15:31.993355+00:00","action":"add","reason":"added","written":["11d1cd13-efd4-4070-93b3-87807c508bf9"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '7d67c84e85bae0a771cb', 3, '{"id":"9e4f07f0dc07","at":"2026-12-25T18:15:31.997353+00:00","action":"update","reason":"updated","written":["c5f48d4f-590c-4308-9466-8598cd51b817"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', 'e99e777c4d3afe81acbc', 4, '{"id":"64751caa6888","at":"2026-12-25T18:15:32.000035+00:00","action":"delete","reason":"deleted","retired":["11d1cd13-efd4-4070-93b3-87807c508bf9"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '84f3f7e768767aaa866f', 5, '{"id":"c72eea095184","at":"2026-12-25T18:15:32.069774+00:00","action":"add","reason":"added","written":["007fc356-f925-4e54-bbd1-60fcaa9c7556"]}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '4ba9886896badab2ae5c', 6, '{"id":"812a7fd8d01a","at":"2026-12-25T18:15:32.299226+00:00","action":"process","reason":"drawn from messages 1 to 2","written":["b43127a1-c069-4ad3-9cf3-8cfdf362a812"],"retired":["c5f48d4f-590c-4308-9466-8598cd51b817"]}
', NULL);
INSERT INTO public.user_memory_schema VALUES (1);
INSERT INTO public.user_memory_schema VALUES (2);
INSERT INTO public.user_memory_states VALUES ('advanced', 'ccd0e0423616caa0e3a1', '{"format_version":2,"key":"ccd0e0423616caa0e3a1","name":"plan","version":1,"created_at":"2026-12-25T18:15:32.490275+00:00","updated_at":"2026-12-25T18:15:32.490275+00:00","session_id":null,"project":null,"agent":null,"value":{"step":2}}
');
INSERT INTO public.user_memory_states VALUES ('cards', 'ccd0e0423616caa0e3a1', '{"format_version":2,"key":"ccd0e0423616caa0e3a1","name":"plan","version":1,"created_at":"2026-12-25T18:15:32.407668+00:00","updated_at":"2026-12-25T18:15:32.407668+00:00","session_id":null,"project":null,"agent":null,"value":{"step":2}}
');
INSERT INTO public.user_memory_states VALUES ('notes', 'ccd0e0423616caa0e3a1', '{"format_version":2,"key":"ccd0e0423616caa0e3a1","name":"plan","version":1,"created_at":"2026-12-25T18:15:32.081040+00:00","updated_at":"2026-12-25T18:15:32.081040+00:00","session_id":null,"project":null,"agent":null,"value":{"step":2}}
');
INSERT INTO public.user_memory_users VALUES ('advanced', '{"layout":"advanced_json_cards","mode":"advanced_json_cards","extra":{},"kept_apart":{},"spent_origins":["8b8b93c217594f79dd95"],"progress":{"migrated":"792d816b1c6f7b0612ba","migrated_from":"6c01565ef8c86d975dff"},"edited":{"home.place.town":"2026-12-25T18:15:32.439922Z"},"erasures":{"34f54044a473":["72ee0fcdd6519042a097","8def6958b026e325f5e9","9c2d40597eb9a17e72e9"]},"learned":{},"unreadable":[]}
', 1, 2);
INSERT INTO public.user_memory_users VALUES ('cards', '{"layout":"json_cards","mode":"json_cards","extra":{},"kept_apart":{},"spent_origins":["a36ad8be3491b6b17cb5"],"progress":{"migrated":"b65e76d99b2215242b61","migrated_from":"6c01565ef8c86d975dff"},"edited":{"home.place.town":"2026-12-25T18:15:32.356483Z"},"erasures":{"8c71a591a2ee":["1ffb0f64998882a3f808","69f0830379f018f18d2e","9460464985969ab96173"]},"learned":{},"unreadable":[]}
', 3, 4);
INSERT INTO public.user_memory_users VALUES ('notes', '{"layout":"notes","mode":"notes","extra":{},"kept_apart":{},"spent_origins":["f8a4a74f2a705930f1a6"],"progress":{"processed":2,"checked":[2,"b462b03ba0190e4044aa"],"consolidated":"a941d3e8694fc8b70bb9","summarised":2,"migrated":"72cec6103084045b5e25","migrated_from":"6c01565ef8c86d975dff"},"edited":{"b43127a1-c069-4ad3-9cf3-8cfdf362a812":"2024-06-01T00:00:00.000000Z 1 2026-12-25T18:15:32.299226Z"},"erasures":{"e2b5d61b68a4":["064913c86d5167bced64","4c53266ba28274d81390","ae8b829bed8cd4ec4f34"]},"learned":{"here":"8Vd8MZLqxWN/Aoef"},"unreadable":[]}
', 6, 5);
SELECT pg_catalog.setval('public.user_memory_revisions', 7, true);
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
