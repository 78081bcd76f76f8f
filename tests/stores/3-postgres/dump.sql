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
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:11:35.778832+00', 'memory', 'ccf3e351ec5783158ce4', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:11:35.778832+00', 'memory', '9fdfaeef641a0397346f', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:11:35.778832+00', 'archive', '5a887f6aa062e82d5084', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:11:35.778832+00', 'archive', '70fd254363f7d63c87ea', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:11:35.778832+00', 'archive', '4c2051ecd67a26fd9e46', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('advanced', '2026-12-29 23:11:35.778832+00', 'archive', '0b5c55d5056fa8788304', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:11:35.92579+00', 'memory', '443f8c73faff1f958072', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:11:35.92579+00', 'memory', '2246982a7417b422b60e', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:11:35.92579+00', 'archive', '29180ff8750da7b98774', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:11:35.92579+00', 'archive', 'edebb4fc808b87fba470', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:11:35.92579+00', 'archive', '70b579a28082ad0715f4', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('cards', '2026-12-29 23:11:35.92579+00', 'archive', '645b8f1b790d872d4bd4', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('learner', '2026-12-29 23:11:36.06375+00', 'memory', '0531de17f3f9d2b8a552', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:11:36.20704+00', 'memory', 'ea7ab128c48cb2496097', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:11:36.20704+00', 'memory', '901aa72836481032a258', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:11:36.20704+00', 'archive', '19e2154e3272e007f0b8', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:11:36.20704+00', 'archive', '0945336f99a02e876031', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:11:36.20704+00', 'archive', '2359caef92bd6c65444b', 'added', 'plain');
INSERT INTO public.user_memory_audit VALUES ('notes', '2026-12-29 23:11:36.20704+00', 'archive', '1450f3904e597722cd64', 'added', 'plain');
INSERT INTO public.user_memory_messages VALUES ('learner', 1, '{"id":"7d5fed5d-f82f-460a-9169-f88a8ea47ec1","session_id":"default","role":"user","content":"Remember that I keep bees. Remember that I grow marrowick.","timestamp":"2026-12-29T23:11:30.960274+00:00","seq":1}
', '{"id": "7d5fed5d-f82f-460a-9169-f88a8ea47ec1", "session_id": "default"}');
INSERT INTO public.user_memory_messages VALUES ('notes', 1, '{"id":"8ed43334-cf5b-447d-93ee-0e788aa7ceb7","session_id":"s","role":"user","content":"I moved to Bristol","timestamp":"2024-06-01T00:00:00+00:00","seq":1}
', '{"id": "8ed43334-cf5b-447d-93ee-0e788aa7ceb7", "session_id": "s"}');
INSERT INTO public.user_memory_messages VALUES ('notes', 2, '{"id":"de7ec7ac-ae05-4eed-9f40-f3fef1324a92","session_id":"s","role":"assistant","content":"Congratulations!","timestamp":"2024-06-01T00:00:00+00:00","seq":2}
', '{"id": "de7ec7ac-ae05-4eed-9f40-f3fef1324a92", "session_id": "s"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'memory', 'ccf3e351ec5783158ce4', 1, '{"id":"general.a0248c58f1cc","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-29T23:11:30.781755+00:00","content":"Lives in Bristol"},"session_id":"default","created_at":"2024-01-01T00:00:00+00:00","updated_at":"2024-06-01T00:00:00+00:00","key":["general","a0248c58f1cc"],"version":2}
', '{"id": "general.a0248c58f1cc", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'memory', '9fdfaeef641a0397346f', 2, '{"id":"general.6a6d3d21e01b@a90901","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-29T23:11:30.808340+00:00","content":"Deploys on Fridays"},"session_id":"default","created_at":"2026-12-29T23:11:30.808415+00:00","updated_at":"2026-12-29T23:11:30.808415+00:00","key":["general","6a6d3d21e01b@a90901"],"project":"web","agent":"coder"}
', '{"id": "general.6a6d3d21e01b@a90901", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'archive', '5a887f6aa062e82d5084', 1, '{"archive_id":"65c91494af37","memory":{"id":"general.a0248c58f1cc","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-29T23:11:30.781755+00:00","content":"Lives in Leeds"},"session_id":"default","created_at":"2024-01-01T00:00:00+00:00","updated_at":"2024-01-01T00:00:00+00:00","key":["general","a0248c58f1cc"]},"ending":"updated","reason":"updated","ended_at":"2024-06-01T00:00:00+00:00","change":"97a0058c821e","successor":"general.a0248c58f1cc","place":0,"written":"2024-01-01T00:00:00.000000Z"}
', '{"id": "general.a0248c58f1cc", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'archive', '70fd254363f7d63c87ea', 2, '{"archive_id":"b6ce16991e5f","memory":{"id":"general.f1fd11516623","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-29T23:11:30.839982+00:00","content":"Likes jazz"},"session_id":"default","created_at":"2026-12-29T23:11:30.840085+00:00","updated_at":"2026-12-29T23:11:30.840085+00:00","key":["general","f1fd11516623"]},"ending":"suggested","reason":"for the sample","ended_at":"2026-12-29T23:11:30.883613+00:00","change":"adf02496600c","place":2,"written":"2026-12-29T23:11:30.840085Z","retired":"2026-12-29T23:11:30.883613Z"}
', '{"id": "general.f1fd11516623", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'archive', '4c2051ecd67a26fd9e46', 3, '{"archive_id":"a92f20fb4567","memory":{"id":"general.dcd5803d6be1","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-29T23:11:30.857198+00:00","content":"Is tired"},"session_id":"default","created_at":"2026-12-29T23:11:30.857277+00:00","updated_at":"2026-12-29T23:11:30.857277+00:00","key":["general","dcd5803d6be1"]},"ending":"rejected","reason":"for the sample","ended_at":"2026-12-29T23:11:30.883613+00:00","change":"adf02496600c","place":3,"written":"2026-12-29T23:11:30.857277Z","retired":"2026-12-29T23:11:30.883613Z"}
', '{"id": "general.dcd5803d6be1", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'archive', '0b5c55d5056fa8788304', 4, '{"archive_id":"16e1fde501ef","memory":{"id":"general.4ff03c15ea7f","content":{"backstory":"","person":"user","relationship":"self","date_created":"2026-12-29T23:11:30.868078+00:00","content":"Is a wizard"},"session_id":"default","created_at":"2026-12-29T23:11:30.868158+00:00","updated_at":"2026-12-29T23:11:30.868158+00:00","key":["general","4ff03c15ea7f"]},"ending":"unlearned","reason":"for the sample","ended_at":"2026-12-29T23:11:30.883613+00:00","change":"adf02496600c","place":4,"written":"2026-12-29T23:11:30.868158Z","retired":"2026-12-29T23:11:30.883613Z"}
', '{"id": "general.4ff03c15ea7f", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', '487837d8ccff3e340439', 1, '{"id":"b8bf0f4cbbf3","at":"2026-12-29T23:11:30.782977+00:00","action":"add","reason":"added","written":["general.a0248c58f1cc"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', '9981f1f06c32e2a5ebba', 2, '{"id":"97a0058c821e","at":"2026-12-29T23:11:30.797223+00:00","action":"update","reason":"updated","written":["general.a0248c58f1cc"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', '6226b0ee74a46d43a582', 3, '{"id":"163a28f5ff18","at":"2026-12-29T23:11:30.809428+00:00","action":"add","reason":"added","written":["general.6a6d3d21e01b@a90901"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', '75eaeda09847e68ce281', 4, '{"id":"a524f95e789b","at":"2026-12-29T23:11:30.841264+00:00","action":"add","reason":"added","written":["general.f1fd11516623"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', 'f7375eb2bd3845d325ec', 5, '{"id":"1f5962315c0e","at":"2026-12-29T23:11:30.858106+00:00","action":"add","reason":"added","written":["general.dcd5803d6be1"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', 'd317600f72e83636ede7', 6, '{"id":"5f172a384e1b","at":"2026-12-29T23:11:30.869120+00:00","action":"add","reason":"added","written":["general.4ff03c15ea7f"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('advanced', 'changes', 'efa34a19dde1437cc6c5', 7, '{"id":"adf02496600c","at":"2026-12-29T23:11:30.883613+00:00","action":"sample","reason":"one version with each ending of learning","retired":["general.f1fd11516623","general.dcd5803d6be1","general.4ff03c15ea7f"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'memory', '443f8c73faff1f958072', 1, '{"id":"general.info.6b45d2ab036a","content":"Lives in Bristol","session_id":"default","created_at":"2024-01-01T00:00:00+00:00","updated_at":"2024-06-01T00:00:00+00:00","key":["general","info","6b45d2ab036a"],"version":2}
', '{"id": "general.info.6b45d2ab036a", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'memory', '2246982a7417b422b60e', 2, '{"id":"general.info.987e667b9bba@a90901","content":"Deploys on Fridays","session_id":"default","created_at":"2026-12-29T23:11:30.680941+00:00","updated_at":"2026-12-29T23:11:30.680941+00:00","key":["general","info","987e667b9bba@a90901"],"project":"web","agent":"coder"}
', '{"id": "general.info.987e667b9bba@a90901", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'archive', '29180ff8750da7b98774', 1, '{"archive_id":"23ba0fecbab1","memory":{"id":"general.info.6b45d2ab036a","content":"Lives in Leeds","session_id":"default","created_at":"2024-01-01T00:00:00+00:00","updated_at":"2024-01-01T00:00:00+00:00","key":["general","info","6b45d2ab036a"]},"ending":"updated","reason":"updated","ended_at":"2024-06-01T00:00:00+00:00","change":"5c32cc959314","successor":"general.info.6b45d2ab036a","place":0,"written":"2024-01-01T00:00:00.000000Z"}
', '{"id": "general.info.6b45d2ab036a", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'archive', 'edebb4fc808b87fba470', 2, '{"archive_id":"f8eba8cdc772","memory":{"id":"general.info.a67e999527dd","content":"Likes jazz","session_id":"default","created_at":"2026-12-29T23:11:30.724235+00:00","updated_at":"2026-12-29T23:11:30.724235+00:00","key":["general","info","a67e999527dd"]},"ending":"suggested","reason":"for the sample","ended_at":"2026-12-29T23:11:30.772513+00:00","change":"709159ee46f4","place":2,"written":"2026-12-29T23:11:30.724235Z","retired":"2026-12-29T23:11:30.772513Z"}
', '{"id": "general.info.a67e999527dd", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'archive', '70b579a28082ad0715f4', 3, '{"archive_id":"8241018829a4","memory":{"id":"general.info.d9394e65b918","content":"Is tired","session_id":"default","created_at":"2026-12-29T23:11:30.739853+00:00","updated_at":"2026-12-29T23:11:30.739853+00:00","key":["general","info","d9394e65b918"]},"ending":"rejected","reason":"for the sample","ended_at":"2026-12-29T23:11:30.772513+00:00","change":"709159ee46f4","place":3,"written":"2026-12-29T23:11:30.739853Z","retired":"2026-12-29T23:11:30.772513Z"}
', '{"id": "general.info.d9394e65b918", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'archive', '645b8f1b790d872d4bd4', 4, '{"archive_id":"6bfe6d92791d","memory":{"id":"general.info.37e37c5b1228","content":"Is a wizard","session_id":"default","created_at":"2026-12-29T23:11:30.752408+00:00","updated_at":"2026-12-29T23:11:30.752408+00:00","key":["general","info","37e37c5b1228"]},"ending":"unlearned","reason":"for the sample","ended_at":"2026-12-29T23:11:30.772513+00:00","change":"709159ee46f4","place":4,"written":"2026-12-29T23:11:30.752408Z","retired":"2026-12-29T23:11:30.772513Z"}
', '{"id": "general.info.37e37c5b1228", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '9177aa67363ea44def0d', 1, '{"id":"8c9031054954","at":"2026-12-29T23:11:30.637061+00:00","action":"add","reason":"added","written":["general.info.6b45d2ab036a"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', 'ddf456453767aaaa0720', 2, '{"id":"5c32cc959314","at":"2026-12-29T23:11:30.657954+00:00","action":"update","reason":"updated","written":["general.info.6b45d2ab036a"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '29388f646b4056ca06f2', 3, '{"id":"8e607d4448b5","at":"2026-12-29T23:11:30.681829+00:00","action":"add","reason":"added","written":["general.info.987e667b9bba@a90901"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '6e2508db00eefddd932e', 4, '{"id":"5b356bb77dcd","at":"2026-12-29T23:11:30.725829+00:00","action":"add","reason":"added","written":["general.info.a67e999527dd"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '7da1069fbd665d669203', 5, '{"id":"717451920fbd","at":"2026-12-29T23:11:30.740523+00:00","action":"add","reason":"added","written":["general.info.d9394e65b918"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '56cd002d02c3006eda32', 6, '{"id":"4feb4cf8aed0","at":"2026-12-29T23:11:30.753419+00:00","action":"add","reason":"added","written":["general.info.37e37c5b1228"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('cards', 'changes', '4e466d891bb792fac429', 7, '{"id":"709159ee46f4","at":"2026-12-29T23:11:30.772513+00:00","action":"sample","reason":"one version with each ending of learning","retired":["general.info.a67e999527dd","general.info.d9394e65b918","general.info.37e37c5b1228"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'memory', 'ea7ab128c48cb2496097', 1, '{"id":"8a1faec0-5968-42ec-acf6-1da038dbe341","content":"Lives in Bristol","session_id":"default","created_at":"2024-01-01T00:00:00+00:00","updated_at":"2024-06-01T00:00:00+00:00","version":2}
', '{"id": "8a1faec0-5968-42ec-acf6-1da038dbe341", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'memory', '901aa72836481032a258', 2, '{"id":"52b152d2-1f22-4552-b9e6-84ba9fb9ae91","content":"Deploys on Fridays","session_id":"default","created_at":"2026-12-29T23:11:30.498999+00:00","updated_at":"2026-12-29T23:11:30.498999+00:00","project":"web","agent":"coder"}
', '{"id": "52b152d2-1f22-4552-b9e6-84ba9fb9ae91", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'archive', '19e2154e3272e007f0b8', 1, '{"archive_id":"606cd81414ab","memory":{"id":"8a1faec0-5968-42ec-acf6-1da038dbe341","content":"Lives in Leeds","session_id":"default","created_at":"2024-01-01T00:00:00+00:00","updated_at":"2024-01-01T00:00:00+00:00"},"ending":"updated","reason":"updated","ended_at":"2024-06-01T00:00:00+00:00","change":"ab0fd7fe1893","successor":"8a1faec0-5968-42ec-acf6-1da038dbe341","place":0,"written":"2024-01-01T00:00:00.000000Z"}
', '{"id": "8a1faec0-5968-42ec-acf6-1da038dbe341", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'archive', '0945336f99a02e876031', 2, '{"archive_id":"f42d97a666bf","memory":{"id":"4ad48215-861b-44f6-b914-e86c6487938d","content":"Likes jazz","session_id":"default","created_at":"2026-12-29T23:11:30.547986+00:00","updated_at":"2026-12-29T23:11:30.547986+00:00"},"ending":"suggested","reason":"for the sample","ended_at":"2026-12-29T23:11:30.617003+00:00","change":"1fc65c5391e9","place":2,"written":"2026-12-29T23:11:30.547986Z","retired":"2026-12-29T23:11:30.617003Z"}
', '{"id": "4ad48215-861b-44f6-b914-e86c6487938d", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'archive', '2359caef92bd6c65444b', 3, '{"archive_id":"f50b9aa217ce","memory":{"id":"b15a8bc5-8b7f-468e-af80-f842730d5c66","content":"Is tired","session_id":"default","created_at":"2026-12-29T23:11:30.569484+00:00","updated_at":"2026-12-29T23:11:30.569484+00:00"},"ending":"rejected","reason":"for the sample","ended_at":"2026-12-29T23:11:30.617003+00:00","change":"1fc65c5391e9","place":3,"written":"2026-12-29T23:11:30.569484Z","retired":"2026-12-29T23:11:30.617003Z"}
', '{"id": "b15a8bc5-8b7f-468e-af80-f842730d5c66", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'archive', '1450f3904e597722cd64', 4, '{"archive_id":"6ca95f8fc6d0","memory":{"id":"666cd45f-23c2-4a5b-9a30-8c2b0eb84ed2","content":"Is a wizard","session_id":"default","created_at":"2026-12-29T23:11:30.588132+00:00","updated_at":"2026-12-29T23:11:30.588132+00:00"},"ending":"unlearned","reason":"for the sample","ended_at":"2026-12-29T23:11:30.617003+00:00","change":"1fc65c5391e9","place":4,"written":"2026-12-29T23:11:30.588132Z","retired":"2026-12-29T23:11:30.617003Z"}
', '{"id": "666cd45f-23c2-4a5b-9a30-8c2b0eb84ed2", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '2931ec80525a60e2c41f', 1, '{"id":"dad3b3f6ee6f","at":"2026-12-29T23:11:30.436927+00:00","action":"add","reason":"added","written":["8a1faec0-5968-42ec-acf6-1da038dbe341"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '5a92bb7fca73904a3057', 2, '{"id":"ab0fd7fe1893","at":"2026-12-29T23:11:30.475593+00:00","action":"update","reason":"updated","written":["8a1faec0-5968-42ec-acf6-1da038dbe341"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '2718e8f2b325388f85a8', 3, '{"id":"9a3f91c642c8","at":"2026-12-29T23:11:30.500170+00:00","action":"add","reason":"added","written":["52b152d2-1f22-4552-b9e6-84ba9fb9ae91"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', 'c745191963df0578c1a9', 4, '{"id":"08b47b21794c","at":"2026-12-29T23:11:30.552343+00:00","action":"add","reason":"added","written":["4ad48215-861b-44f6-b914-e86c6487938d"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '642881372e74f28c4612', 5, '{"id":"4684e38a5007","at":"2026-12-29T23:11:30.570182+00:00","action":"add","reason":"added","written":["b15a8bc5-8b7f-468e-af80-f842730d5c66"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', 'c63c7b1a72cbf09394f3', 6, '{"id":"1150033d6350","at":"2026-12-29T23:11:30.589156+00:00","action":"add","reason":"added","written":["666cd45f-23c2-4a5b-9a30-8c2b0eb84ed2"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('notes', 'changes', '8a8f7131e838218bf034', 7, '{"id":"1fc65c5391e9","at":"2026-12-29T23:11:30.617003+00:00","action":"sample","reason":"one version with each ending of learning","retired":["4ad48215-861b-44f6-b914-e86c6487938d","b15a8bc5-8b7f-468e-af80-f842730d5c66","666cd45f-23c2-4a5b-9a30-8c2b0eb84ed2"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_records VALUES ('learner', 'memory', '0531de17f3f9d2b8a552', 1, '{"id":"9eb11f66-c925-436f-8a6f-27c649baca17","content":"I keep bees.","session_id":"default","created_at":"2026-12-29T23:11:30.960274+00:00","updated_at":"2026-12-29T23:11:30.960274+00:00","confidence":1.0,"sources":["7d5fed5d-f82f-460a-9169-f88a8ea47ec1"],"origins":["e677d5314edf4575f1d4"],"learned_by":"offline"}
', '{"id": "9eb11f66-c925-436f-8a6f-27c649baca17", "session_id": "default"}');
INSERT INTO public.user_memory_records VALUES ('learner', 'changes', 'e9497104557891d36cb6', 1, '{"id":"747e0d934e42","at":"2026-12-29T23:11:31.722472+00:00","action":"process","reason":"drawn from messages 1 to 1","written":["9eb11f66-c925-436f-8a6f-27c649baca17"],"made_in":"a7751af7"}
', NULL);
INSERT INTO public.user_memory_schema VALUES (1);
INSERT INTO public.user_memory_schema VALUES (2);
INSERT INTO public.user_memory_schema VALUES (3);
INSERT INTO public.user_memory_states VALUES ('advanced', 'ccd0e0423616caa0e3a1', '{"format_version":3,"key":"ccd0e0423616caa0e3a1","name":"plan","version":1,"created_at":"2026-12-29T23:11:30.828215+00:00","updated_at":"2026-12-29T23:11:30.828215+00:00","session_id":null,"project":null,"agent":null,"value":{"step":2}}
');
INSERT INTO public.user_memory_states VALUES ('cards', 'ccd0e0423616caa0e3a1', '{"format_version":3,"key":"ccd0e0423616caa0e3a1","name":"plan","version":1,"created_at":"2026-12-29T23:11:30.696626+00:00","updated_at":"2026-12-29T23:11:30.696626+00:00","session_id":null,"project":null,"agent":null,"value":{"step":2}}
');
INSERT INTO public.user_memory_states VALUES ('notes', 'ccd0e0423616caa0e3a1', '{"format_version":3,"key":"ccd0e0423616caa0e3a1","name":"plan","version":1,"created_at":"2026-12-29T23:11:30.525201+00:00","updated_at":"2026-12-29T23:11:30.525201+00:00","session_id":null,"project":null,"agent":null,"value":{"step":2}}
');
INSERT INTO public.user_memory_users VALUES ('advanced', '{"layout":"advanced_json_cards","mode":"advanced_json_cards","extra":{},"kept_apart":{},"spent_origins":[],"progress":{"migrated":"62538b1e3ea889b483b1","migrated_from":"4d751f78a4d39e82d549"},"edited":{"general.a0248c58f1cc":"2026-12-29T23:11:30.797223Z"},"erasures":{},"learned":{},"unreadable":[]}
', 1, 2);
INSERT INTO public.user_memory_users VALUES ('cards', '{"layout":"json_cards","mode":"json_cards","extra":{},"kept_apart":{},"spent_origins":[],"progress":{"migrated":"e4ee2642dbfbcaa385c6","migrated_from":"4d751f78a4d39e82d549"},"edited":{"general.info.6b45d2ab036a":"2026-12-29T23:11:30.657954Z"},"erasures":{},"learned":{},"unreadable":[]}
', 3, 4);
INSERT INTO public.user_memory_users VALUES ('learner', '{"layout":"notes","mode":"notes","extra":{},"kept_apart":{},"spent_origins":["793287a9ffc537ed7777","e677d5314edf4575f1d4"],"progress":{"processed":1,"checked":[1,"0e523d4661b54efd4ff3"],"summarised":1,"migrated":"6c101eb3e574741febd7","migrated_from":"4d751f78a4d39e82d549"},"edited":{},"erasures":{"e95c97ada12a":["182bb8611e95b8e1857d","55eb2b2a4f3f0f2e23b4","d92b05a9c44f1850bde4"]},"learned":{"here":"1sN4CVsO"},"unreadable":[]}
', 6, 5);
INSERT INTO public.user_memory_users VALUES ('notes', '{"layout":"notes","mode":"notes","extra":{},"kept_apart":{},"spent_origins":[],"progress":{"migrated":"9044f647fb351d96ebde","migrated_from":"4d751f78a4d39e82d549"},"edited":{"8a1faec0-5968-42ec-acf6-1da038dbe341":"2026-12-29T23:11:30.475593Z"},"erasures":{},"learned":{},"unreadable":[]}
', 9, 8);
SELECT pg_catalog.setval('public.user_memory_revisions', 10, true);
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
