burnish_folder(objective USES ops)
burnish_precompile(burnish_objective)
