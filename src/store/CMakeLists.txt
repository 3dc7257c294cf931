burnish_folder(store USES ops io)
burnish_precompile(burnish_store)
