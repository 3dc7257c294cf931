burnish_folder(plan USES sampler)
burnish_precompile(burnish_plan)
