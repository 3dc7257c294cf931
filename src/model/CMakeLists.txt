burnish_folder(model USES ops io)
burnish_precompile(burnish_model)
