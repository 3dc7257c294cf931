burnish_folder(sampler USES engine)
burnish_precompile(burnish_sampler)
