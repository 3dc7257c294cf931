burnish_folder(store USES ops io comm)
burnish_precompile(burnish_store)
