burnish_folder(engine USES model store)
burnish_precompile(burnish_engine)
